//===- Plan.h - The workgroups of matrices times vectors --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PLAN_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PLAN_H

#include "Offload/Schedules/MatVec/Match.h"

namespace mlir::lane::offload {

/// The most sums that a thread keeps at once.
constexpr unsigned kMostMatVecSums = 8;
/// A multiprocessor has registers for this many threads that take batches.
constexpr unsigned kMostMatVecThreads = 512;

/// A workgroup takes some batches of `rows`, one after the other. Each of its
/// threads takes the same columns of them all, and so computes its elements of
/// the vector only once. With several batches, a row has a thread for each
/// vector of columns, and all batches together no more rows than threads.
struct MatVecPlan {
  /// For packets of `width`, unless the matrix unit needs others.
  static MatVecPlan choose(const Target &target, ArrayRef<Fusion> parts,
                           unsigned width);
  bool fits(const Target &target, ArrayRef<Fusion> parts) const;
  /// For several vectors: whether a product of tiles would be faster.
  bool losesToTiles(const Target &target, const Fusion &part) const;
  /// With splits: whether a thread has registers for the loads of two trips.
  bool doublesLoads(const Fusion &part) const;

  unsigned width, threads, rows, batches = 1;
  /// If not 0, the matrix unit takes all vectors at once. Each subgroup then
  /// has some columns of all the rows, and loads this many steps of them
  /// together.
  unsigned steps = 0;
  /// If not 0, each subgroup has some of the rows instead, and this many
  /// workgroups share out the columns.
  unsigned splits = 0;
};

/// The threads that a multiprocessor must have registers for.
unsigned countResidentThreads(ArrayRef<Fusion> parts, MatVecPlan plan);
/// The workgroup memory in which subgroups add the sums of the matrix unit.
SmallVector<int64_t, 4> shapePartials(const Target &target,
                                      ArrayRef<Fusion> parts, MatVecPlan plan);
/// With splits: the words in which they share the vectors of two trips.
SmallVector<int64_t, 4> shapeStages(const Target &target,
                                    ArrayRef<Fusion> parts, MatVecPlan plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_PLAN_H
