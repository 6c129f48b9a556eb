//===- AtomicOps.cpp - Accesses that acquire and release ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"

using namespace mlir;
using namespace mlir::lane;

template <typename OpT>
static LogicalResult verifyIndices(OpT op) {
  int64_t rank = op.getMemory().getType().getRank();
  if (int64_t(op.getIndices().size()) == rank)
    return success();
  return op.emitOpError() << "has " << op.getIndices().size()
                          << " indices; its memory needs " << rank;
}

LogicalResult AtomicLoadOp::verify() { return verifyIndices(*this); }
LogicalResult AtomicStoreOp::verify() { return verifyIndices(*this); }
LogicalResult AtomicAddOp::verify() { return verifyIndices(*this); }

LogicalResult FenceOp::verify() {
  if (getAcquire() || getRelease())
    return success();
  return emitOpError("orders nothing; say 'acquire', 'release' or both");
}
