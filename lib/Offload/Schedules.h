//===- Schedules.h - The kernels for each kind of group ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_H

#include "Offload/KernelBuilder.h"

namespace mlir::lane::offload {

/// Multiplies by reciprocals where that gives the same bits, and in a softmax
/// that `isRows`. If such a softmax has results of 16 bits, it also takes the
/// hardware's exponential.
void shortenQuotients(Fusion &fusion, bool isRows);

/// Each thread computes a few results on its own, with any reductions in order.
void launchMap(KernelBuilder &b, const Fusion &fusion);

/// Some threads share each row, and combine their totals.
LogicalResult launchRows(KernelBuilder &b, const Fusion &fusion);

/// Totals that still lack each other, for each of a fusion's reductions. They
/// have one more axis than the fusion, which counts the parts.
struct Partials {
  /// `bound` is the most elements that any one reduction can need.
  Partials(KernelBuilder &b, const Fusion &fusion, Value parts, Size bound,
           Type element = {});

  Value parts;
  int axis;
  SmallVector<Access, 0> totals;
};

/// Combines `partials` in order, and computes the results from them.
void launchMerge(KernelBuilder &b, const Fusion &fusion,
                 const Partials &partials);

LogicalResult launchProduct(KernelBuilder &b, Fusion &fusion);
LogicalResult launchAttention(KernelBuilder &b, const Fusion &fusion);

/// Runs `op` as it stands, with a thread for each step of its parallel loops.
void launchLoops(KernelBuilder &b, linalg::GenericOp op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_H
