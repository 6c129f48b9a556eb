//===- Model.h - What a product's schedule costs ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_MODEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_MODEL_H

#include "Offload/Schedules/Product/Fit.h"
#include "Plan/MatrixPlan.h"
#include "Support/Expression.h"

namespace mlir::lane::offload {

/// What a schedule depends on, but for the sizes. The result is contiguous
/// along its columns, if at all.
struct ProductFacts {
  const Target &target;
  plan::Engine engine;
  unsigned elementBytes;
  /// For the rows and the columns: the bytes that are loaded for each element
  /// of the operands, whether arithmetic comes between, and whether the sum
  /// runs along the contiguous axis.
  struct Side {
    unsigned bytes;
    bool isComputed, isKMajor;
    /// How often a step loads it, for the fields of packed weights.
    unsigned loads = 1;
  } sides[2];
  unsigned products, resultBytes;
  /// Whether each step's sum is made apart, and then added in f32.
  bool promotes;
  /// The length of the innermost sum, or the most that it may be.
  int64_t depth;
  /// The steps along it that share their scales or their group; zero for all of
  /// them.
  int64_t block = 0;
  bool hasWindows = false;
  /// For a convolution: how often the taps read each element of either side.
  std::array<int64_t, 2> rereads = {1, 1};
  /// For the side whose windows have the sum along their channels: those
  /// channels, with any padding. Zero if that is not known.
  std::array<int64_t, 2> channels = {0, 0};
  /// What is loaded for each result after its sum, as a residual is, and
  /// whether the chip's copy engine could do that.
  unsigned residualBytes = 0;
  bool mayStream = false;
  /// Whether operands of f32 are cut in thirds of bf16.
  bool takesThirds = false;
  /// The multiplies of a step, one for each code in an element of the weights.
  unsigned fields = 1;
  /// The side whose codes are multiplied bare, or -1.
  int bareSide = -1;
};

inline int64_t getLeastDepth(unsigned elementBytes) {
  return std::max(16U, 32 / elementBytes);
}

struct ProductSchedule {
  std::string describe() const;
  unsigned getCluster() const { return peers[0] * peers[1]; }

  unsigned rows, columns, depth, threads, stages;
  /// Workgroups that take tiles one below the other, or side by side, and share
  /// the loads of the other side.
  std::array<unsigned, 2> peers = {1, 1};
  /// Whether the transpose is computed, so that the instruction's fine steps
  /// of width go to the rows.
  bool swaps = false;
  /// Whether several workgroups share each tile's sum.
  bool splits = false;
  /// Whether each workgroup stays for many tiles.
  bool persists = false;
  /// Whether it has so few stages that the next kernel can start beside it.
  bool leavesRoom = false;
  /// Whether its residuals are copied to workgroup memory during the sum.
  bool streams = false;
  bool takesThirds = false;
};

/// Completes a schedule, with the `stages` that it prefers if those are 0.
/// Gives why the chip cannot run it otherwise.
llvm::Expected<ProductSchedule> makeSchedule(const ProductFacts &facts,
                                             unsigned rows, unsigned columns,
                                             unsigned depth, bool swaps,
                                             unsigned stages = 0);

/// `T` is `double`, or an `Expression` of f64 for the host to compute.
template <typename T>
struct ProductShape {
  /// `outer` counts the steps of all axes of the sum but the innermost.
  T batch, rows, columns, depth, outer;
  /// The multiprocessors that clusters of 1, 2, 4 and 8 workgroups can fill.
  std::array<T, 4> usable;
  /// What `rateAlignment` gives for the rows and the columns.
  std::array<T, 2> slowness;
};

/// How much longer the loads of a matrix take, if its lines are `bytes` apart
/// and not a multiple of 128.
template <typename T>
T rateAlignment(T bytes, const ProductFit &fit = {});

/// Among how many workgroups a schedule that splits shares each sum.
template <typename T>
T countParts(const ProductFacts &facts, const ProductSchedule &schedule,
             const ProductShape<T> &shape);

/// In microseconds.
template <typename T>
T estimateTime(const ProductFacts &facts, const ProductSchedule &schedule,
               const ProductShape<T> &shape, const ProductFit &fit = {});

/// The geometric mean, over what the open sizes are likely to be, of the time
/// of the fastest of `schedules`.
double estimateMean(const ProductFacts &facts,
                    ArrayRef<ProductSchedule> schedules,
                    const ProductShape<double> &shape);

/// All that the model weighs. A size that is negative in `shape` is known only
/// at run time.
SmallVector<ProductSchedule> listSchedules(const ProductFacts &facts,
                                           const ProductShape<double> &shape);

/// Those that are worth compiling. If all sizes are known, that is the best.
SmallVector<ProductSchedule> chooseSchedules(const ProductFacts &facts,
                                             const ProductShape<double> &shape);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_MODEL_H
