//===- Foreign.h - Ops on tensors that stay as they are ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The first step moves each such op into a function of its own, where no
// pattern reaches it or its regions. A call stands for it until the last step.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_FOREIGN_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_FOREIGN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::bufferization {
struct BufferizationOptions;
} // namespace mlir::bufferization

namespace mlir::lane::offload {

/// Whether `op` takes or gives tensors, and has no meaning on buffers.
bool isForeign(Operation *op);

/// Replaces `op` by such a call.
void hold(Operation *op, SymbolTable &symbols);
void holdForeignOps(func::FuncOp function, SymbolTable &symbols);
bool isHeld(Operation *op);
/// The op that `op` stands for, which may be itself. Its function is in the
/// module of `near`.
Operation *findHeld(Operation *op, Operation *near);

/// Joins the tensors of those calls to buffers, and tells `options` to leave
/// the calls alone.
void joinHeldOps(func::FuncOp function,
                 bufferization::BufferizationOptions &options);

/// Puts each op back in the place of its call.
void releaseHeldOps(ModuleOp module);

/// For a module that is to run: says which op must be lowered first.
LogicalResult refuseForeignOps(ModuleOp module);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_FOREIGN_H
