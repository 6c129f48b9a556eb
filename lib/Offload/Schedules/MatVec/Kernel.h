//===- Kernel.h - A kernel for matrices times a vector ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H

#include "Offload/Emit/KernelBuilder.h"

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
  unsigned width, threads, rows, batches = 1;
};

/// The input that has an element for each term of `sum`, if that multiplies it
/// by a vector. An element may also hold the codes of a short axis.
const Access *findMatrix(const Fusion &fusion, const Reduction &sum);
/// The reductions that have a result for each row.
SmallVector<const Reduction *> findRowSums(const Fusion &fusion);
/// That axis, or `kNoAxis`.
int findFieldAxis(const Fusion &fusion);
/// The other reduced axes, with the one last along which the matrix is
/// contiguous.
SmallVector<int> orderColumns(const Fusion &fusion);

void launchMatVecs(KernelBuilder &b, ArrayRef<Fusion> parts, MatVecPlan plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H
