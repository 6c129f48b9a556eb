//===- Staged.h - Transposes through workgroup memory -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_STAGED_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_STAGED_H

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// A workgroup computes a box of results in the order in which their input
/// lies, and stores it in the order of the output. In between, the box lies in
/// workgroup memory. That serves any sizes and alignments, short axes, and
/// gathers.
class StagedMap {
public:
  /// Nothing if the two orders are alike, or the results have no such order.
  /// Vectors of `width` are known to serve along `axes`.
  static std::optional<StagedMap> plan(HostBuilder &b, const Fusion &fusion,
                                       ArrayRef<int> axes, unsigned width);

  /// The elements of a box, and those of the memory that holds it.
  int64_t countElements() const;
  int64_t countStaged() const { return staged; }
  /// The integers as which they lie there.
  Type getStagedType() const;
  Expression countWorkgroups(KernelBuilder &b) const;
  void build(KernelBuilder &b, Expression workgroup, unsigned threads,
             Value memory) const;

private:
  /// How threads walk a box.
  struct Walk {
    /// The innermost first.
    SmallVector<int> order;
    Packet packet;
  };
  /// A vector of a thread.
  struct Visit {
    Tuple place;
    /// In workgroup memory.
    Expression position, isInside;
  };

  explicit StagedMap(const Fusion &fusion) : fusion(&fusion) {}
  void cutBox();
  SmallVector<Visit> visit(KernelBuilder &b, const Walk &walk,
                           ArrayRef<Value> origin, unsigned threads) const;

  const Fusion *fusion;
  Walk loads, stores;
  /// For each axis: its length in a box, and its stride in workgroup memory.
  SmallVector<int64_t> extents, strides;
  int64_t staged = 1;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_STAGED_H
