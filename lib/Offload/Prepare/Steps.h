//===- Steps.h - The steps of lane-prepare-tensors --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_STEPS_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_STEPS_H

#include "Offload/Analysis/Sizes.h"
#include "Offload/HostCode.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::lane::offload {

/// Makes each `ml_program.global` a constant, or memory on the GPU.
LogicalResult convertGlobals(ModuleOp module);

/// In `functions`, inlines the calls that pass tensors or lie in the body of a
/// linalg op, and gives external functions copies of their tensors in host
/// memory. Erases the private functions that this leaves unused, also from the
/// list.
LogicalResult removeTensorCalls(ModuleOp module,
                                SmallVectorImpl<func::FuncOp> &functions);

/// Refuses the ops that offloading could give no meaning.
LogicalResult checkOps(func::FuncOp function);

/// Makes tensor arguments memrefs, and tensor results further arguments. Gives
/// the function that computes the dynamic sizes of those, if there are any. It
/// is not yet in a module.
FailureOr<func::FuncOp> convertSignature(func::FuncOp function, Sizes &sizes);
/// The dense memref that stands for a tensor. Other types stay.
Type toMemRef(Type type);

/// Finds the top-k in a sort and its slices, the scan in a window, and the
/// shape of a scatter's flattened indices.
void removeDisguises(func::FuncOp function);

/// Makes each sum of products of bytes that have zero points, lack a sign or
/// are padded with another number than 0 a plain product and some corrections.
void splitZeroPoints(func::FuncOp function);

/// Spells each op that computes a tensor as a `linalg.generic` or a
/// `linalg.fill`. Views and `tensor.insert_slice` stay, and so does a
/// `tensor.concat` whose parts are better written one by one.
LogicalResult rewriteAsGenerics(func::FuncOp function, Sizes &sizes);

/// Asserts that the operands of each linalg op agree in size. Then moves what
/// is asserted of the arguments' shapes to the start, and tells `sizes`.
void checkSizes(func::FuncOp function, Sizes &sizes);

/// Moves reshapes, transposes and broadcasts out from between the ops.
void simplifyGenerics(func::FuncOp function, Sizes &sizes);

Shape getLoopSizes(linalg::LinalgOp op, Sizes &sizes);
linalg::GenericOp generalize(linalg::LinalgOp op);

/// What `memref` holds now, and a store of `tensor`.
Value readTensor(CodeBuilder &b, Value memref);
void writeTensor(CodeBuilder &b, Value tensor, Value memref);

/// One generic for `op`, if it stacks maps of one tensor of integers.
Value rewriteStackedCodes(CodeBuilder &b, tensor::ConcatOp op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_STEPS_H
