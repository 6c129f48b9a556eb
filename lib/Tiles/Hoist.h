//===- Hoist.h - Moves what a loop does not change out of it ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_HOIST_H
#define LANEWISE_LIB_TILES_HOIST_H

#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::lane {

/// Makes `value` known before `loop`, by moving the arithmetic that it needs,
/// if all of that is the same in each iteration and cannot fail.
inline bool hoist(Value value, Operation *loop) {
  if (!loop->isAncestor(value.getParentRegion()->getParentOp()))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || !isPure(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(operand, loop); }))
    return false;
  op->moveBefore(loop);
  return true;
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_HOIST_H
