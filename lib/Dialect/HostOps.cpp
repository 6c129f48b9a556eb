//===- HostOps.cpp - Ops for host code ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;

template <typename Op>
static LogicalResult verifyCopy(Op op, SymbolTableCollection &tables,
                                bool isConstant) {
  MemRefType type = op.getType();
  auto global =
      tables.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  if (!global || global.getType() != type)
    return op.emitOpError()
           << "needs a memref.global '" << op.getName() << "' of type " << type;
  if (global.getConstant() != isConstant || type.getMemorySpace() ||
      !type.getLayout().isIdentity())
    return op.emitOpError() << "copies '" << op.getName()
                            << "' only once, and whole; make that global "
                            << (isConstant ? "constant" : "mutable")
                            << " and dense, with no memory space";
  return success();
}

LogicalResult
DeviceConstantOp::verifySymbolUses(SymbolTableCollection &tables) {
  return verifyCopy(*this, tables, /*isConstant=*/true);
}

LogicalResult DeviceGlobalOp::verifySymbolUses(SymbolTableCollection &tables) {
  return verifyCopy(*this, tables, /*isConstant=*/false);
}
