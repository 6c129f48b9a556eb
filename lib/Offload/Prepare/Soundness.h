//===- Soundness.h - Where upstream's patterns hold -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_SOUNDNESS_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_SOUNDNESS_H

#include "Offload/Analysis/Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

/// Upstream takes it that an op whose body ignores the old elements of a result
/// replaces them all. Where it may not, this makes the body seem to use them.
void pinOldElements(func::FuncOp function);
void unpinOldElements(func::FuncOp function);

/// Without its loops of one step, an index such as `2 * i + j` may be just `j`,
/// and then the operand's size would decide that loop's. So those loops may go
/// only if each such operand is as large as its loop.
bool mayDropUnitLoops(linalg::GenericOp op, Sizes &sizes);
/// Slices the inputs that keep `mayDropUnitLoops` from holding.
void trimWindows(func::FuncOp function, Sizes &sizes);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_SOUNDNESS_H
