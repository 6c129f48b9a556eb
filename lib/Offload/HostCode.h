//===- HostCode.h - The functions that are being offloaded ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_HOSTCODE_H
#define LANEWISE_LIB_OFFLOAD_HOSTCODE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::lane::offload {

/// A function has this from the first step to the last.
constexpr StringLiteral kPendingAttrName = "lane_fuse.pending";

/// Calls `visit` with `module` and each module within, the innermost first.
LogicalResult forEachModule(ModuleOp module,
                            function_ref<LogicalResult(ModuleOp)> visit);
SmallVector<func::FuncOp> findPendingFunctions(ModuleOp module);
/// For the pending functions of all those modules.
LogicalResult forEachFunction(ModuleOp module,
                              function_ref<LogicalResult(func::FuncOp)> visit);

/// Each `gpu.launch`, and the functions that those may call.
DenseSet<Operation *> findDeviceCode(ModuleOp module);

/// In order, and without what is in a kernel, a fusion or the body of a linalg
/// op.
SmallVector<Operation *> collectHostOps(func::FuncOp function);
template <typename OpT>
SmallVector<OpT> collectHostOps(func::FuncOp function) {
  SmallVector<OpT> found;
  for (Operation *op : collectHostOps(function))
    if (auto typed = dyn_cast<OpT>(op))
      found.push_back(typed);
  return found;
}
SetVector<Block *> collectHostBlocks(func::FuncOp function);

/// The op around `op` that runs it for each element of a tensor, if any.
Operation *findBodyOwner(Operation *op);

/// The element that `op` fills its output with. Null if it does more.
Value findFiller(Operation *op);
/// The element of a tensor whose elements are all the same. Null for others.
Value findSplat(Value tensor);

/// Whether `op` gives some of its first operand's elements in another shape,
/// and whether it gives them all. It may be null.
bool isView(Operation *op);
bool isReshape(Operation *op);
Value peelReshapes(Value tensor);

/// The canonicalizations of all loaded dialects, without those that can change
/// a value.
RewritePatternSet getExactCanonicalizations(MLIRContext *context);
/// Folds and rewrites until nothing changes.
void apply(Operation *root, RewritePatternSet patterns);
/// Canonicalizes, and no more: equal ops stay apart.
void simplify(Operation *root);
/// The same, but leaves each fusion's formula as its schedule has accepted it.
void simplifyAroundFusions(func::FuncOp function);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_HOSTCODE_H
