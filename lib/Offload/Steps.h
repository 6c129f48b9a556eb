//===- Steps.h - The steps of lane-offload, in order ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_STEPS_H
#define LANEWISE_LIB_OFFLOAD_STEPS_H

#include "Offload/Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

class KernelBuilder;

/// Makes each `ml_program.global` a constant, or memory on the GPU.
LogicalResult convertGlobals(ModuleOp module);

/// Inlines the calls that pass tensors or lie in the body of a linalg op, and
/// gives external functions copies of their tensors in host memory.
LogicalResult removeTensorCalls(ModuleOp module);

/// Refuses the ops that offloading could give no meaning.
LogicalResult checkOps(func::FuncOp function);

/// Makes tensor arguments memrefs, and tensor results further arguments. Gives
/// the function that computes the dynamic sizes of those, if there are any. It
/// is not yet in a module.
FailureOr<func::FuncOp> convertSignature(func::FuncOp function, Sizes &sizes);

/// Spells each op that computes a tensor as a `linalg.generic` or a
/// `linalg.fill`. Views and `tensor.insert_slice` stay.
LogicalResult rewriteAsGenerics(func::FuncOp function, Sizes &sizes);

/// Asserts that the operands of each linalg op agree in size. Then moves what
/// is asserted of the arguments' shapes to the start, and tells `sizes`.
void checkSizes(func::FuncOp function, Sizes &sizes);

/// Moves reshapes, transposes and broadcasts out from between the ops.
void simplifyGenerics(func::FuncOp function, Sizes &sizes);

/// Keeps sums of narrow floats in f32, where their schedule would not.
void widenSums(func::FuncOp function, Sizes &sizes);

/// Replaces each linalg op by launches.
LogicalResult launchLinalgOps(func::FuncOp function, KernelBuilder &b);

/// Gives buffers to the tensors that are left, as in control flow. Its copies
/// and fills are linalg ops again.
LogicalResult bufferizeRest(func::FuncOp function, Sizes &sizes);

/// Puts each buffer that a kernel may use where the GPU can reach it.
void placeBuffers(ModuleOp module, ArrayRef<func::FuncOp> functions);

/// Puts neighbouring launches on one stream, with a single wait at the end.
void queueLaunches(func::FuncOp function);

/// Folds and rewrites until nothing changes.
void apply(Operation *root, RewritePatternSet patterns);
/// Canonicalizes, and no more: equal ops stay apart.
void simplify(Operation *root);
/// In order, and without what is in a kernel or in the body of a linalg op.
SmallVector<Operation *> collectHostOps(func::FuncOp function);
/// The op around `op` that runs it for each element of a tensor, if any.
Operation *findBodyOwner(Operation *op);
Shape getLoopSizes(linalg::LinalgOp op, Sizes &sizes);
void generalize(linalg::LinalgOp op);
/// The element that `op` fills its output with. Null if it does more.
Value findFiller(Operation *op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_STEPS_H
