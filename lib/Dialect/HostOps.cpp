//===- HostOps.cpp - Ops for host code ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;

LogicalResult
DeviceConstantOp::verifySymbolUses(SymbolTableCollection &tables) {
  auto global =
      tables.lookupNearestSymbolFrom<memref::GlobalOp>(*this, getNameAttr());
  if (!global || global.getType() != getType())
    return emitOpError() << "needs a memref.global '" << getName()
                         << "' of type " << getType();
  if (!global.getConstant() || getType().getMemorySpace() ||
      !getType().getLayout().isIdentity())
    return emitOpError() << "copies '" << getName()
                         << "' only once, and whole; make that global constant "
                            "and dense, with no memory space";
  return success();
}
