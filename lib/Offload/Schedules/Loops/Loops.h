//===- Loops.h - Linalg ops that run as they stand --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_LOOPS_LOOPS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_LOOPS_LOOPS_H

#include "Offload/Analysis/Sizes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

/// Whether the steps of `loop` write different elements, and so may run
/// together.
bool writesApart(linalg::LinalgOp op, unsigned loop);
/// Builds the steps of an op on memrefs at `indices`, with a loop for each that
/// is null.
void buildSteps(CodeBuilder &b, linalg::LinalgOp op, ArrayRef<Value> indices);

/// Replaces an op on memrefs by a fusion that loads and stores as its loops do.
void replaceByLoops(Sizes &sizes, linalg::LinalgOp op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_LOOPS_LOOPS_H
