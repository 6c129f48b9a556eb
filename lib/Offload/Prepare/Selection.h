//===- Selection.h - What offloading leaves as it is ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_SELECTION_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_SELECTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane::offload {

/// From the first step to the last, this marks the functions and the globals
/// that the user has not asked for.
constexpr StringLiteral kLeftAttrName = "lane_fuse.left";

/// Whether `op` has that mark, or is in something that has.
bool isLeft(Operation *op);

/// The ops that name each symbol of a module. Upstream's map cannot look into
/// an unregistered op that has a region.
class SymbolUsers {
public:
  explicit SymbolUsers(ModuleOp module);
  ArrayRef<Operation *> of(Operation *symbol) {
    return users[SymbolTable::getSymbolName(symbol)].getArrayRef();
  }

private:
  DenseMap<StringAttr, SetVector<Operation *>> users;
};

/// `functions`, and the functions and kernels that those may run.
DenseSet<Operation *> findReached(ArrayRef<func::FuncOp> functions);

/// The functions on the host whose buffers a new kernel may use: all that are
/// not left, and those that exchange memrefs with one of them.
SmallVector<func::FuncOp> findBufferOwners(ModuleOp module);

/// Makes `call`, which still has tensors, suit the memrefs that `callee` now
/// takes. `sizes` gives the dynamic sizes of its results, if there are any.
LogicalResult adaptCall(func::CallOp call, func::FuncOp callee,
                        func::FuncOp sizes);

/// Whether `op` is a part of a transform script, or a module of just those.
bool isScript(Operation *op);
void eraseScripts(ModuleOp module);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_SELECTION_H
