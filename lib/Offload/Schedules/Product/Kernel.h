//===- Kernel.h - A kernel that multiplies matrices -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_KERNEL_H

#include "Offload/Schedules/Product/Model.h"
#include "Offload/Schedules/Product/Packed.h"
#include "Offload/Schedules/Rows/Partials.h"

namespace mlir::lane::offload {

/// The products of a fusion, as matrices. The first factor of each has the
/// rows.
struct Matrices {
  explicit Matrices(const Fusion &fusion, bool mayPack = true);

  /// Of the operands for the rows, or for the columns.
  Tiling getTiling(unsigned side, std::array<int64_t, 2> sizes = {1, 1},
                   Axes spare = 0) const {
    return {{side ? columns : rows, depth},
            sizes,
            spare,
            places ? &*places : nullptr};
  }
  Axes getAxes(unsigned side) const { return getTiling(side).getAxes(); }
  /// Of all the tiles along `axis`.
  Size getSize(int axis) const { return getTiling(0).getSize(fusion, axis); }
  TileOperand getOperand(unsigned side, Tiling tiling, size_t product) const {
    return {fusion, products[product].sides[side], tiling,
            overruns && places && side == places->convolution.side};
  }
  /// How often a step loads the tiles of `operand`.
  unsigned countLoads(const TileOperand &operand) const {
    return packed && operand.loadsAlong(packed->field) ? packed->fields : 1;
  }
  unsigned countFields() const { return packed ? packed->fields : 1; }
  int getField() const { return packed ? packed->field : kNoAxis; }
  /// The weights, if the multiplies take their bare codes.
  const Packed *findBare() const {
    return packed && packed->isBare() ? &*packed : nullptr;
  }

  const Fusion &fusion;
  SmallVector<Contraction, 2> products;
  int rows, columns, depth;
  /// The other axes of the result, and of the sum.
  SmallVector<int> batch, outer;
  std::optional<Places> places;
  /// The tiles of a group's channels end with those of the next group, unless
  /// their depth divides `block`. It `overruns` if no depth does.
  int64_t block = 0;
  bool overruns = false;
  std::optional<Packed> packed;

private:
  void takeWindows(const Convolution &convolution);
};

/// Which of `axes` the tiles of `value` should run along.
int chooseTileAxis(const Fusion &fusion, Value value, Axes axes);

/// With `partials`, the kernel stores sums there, and no results.
void launchProductKernel(KernelBuilder &b, const Fusion &fusion,
                         const Matrices &matrices,
                         const ProductSchedule &schedule, bool promotes,
                         const Partials *partials);

/// How many clusters of `size` the GPU runs at once, which the host finds out.
Expression countClusters(HostBuilder &b, unsigned size);
/// The workgroups for `tasks`, each of which stays for many if it `persists`.
/// A multiprocessor then gets `residents` of them.
Value countWorkgroups(KernelBuilder &b, Expression tasks, bool persists,
                      unsigned residents, unsigned peers = 1);
/// Calls `body` with each task of this workgroup.
void forEachTask(KernelBuilder &b, Value tasks, bool persists,
                 function_ref<void(Expression)> body);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_KERNEL_H
