//===- Forall.h - Loops that upstream's tiling has made ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FORALL_FORALL_H
#define LANEWISE_LIB_OFFLOAD_FORALL_FORALL_H

#include "Offload/HostCode.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::lane::offload {

/// Replaces each `scf.forall` by whole ops if it can, or else by one launch if
/// it is mapped to the GPU. The ops must be generics and fills by now.
void convertForalls(func::FuncOp function);

/// What keeps a loop from being replaced, if anything does.
struct Obstacle {
  Obstacle() = default;
  Obstacle(Operation *op, StringRef reason);
  explicit operator bool() const { return !text.empty(); }

  std::string text;
};

/// Replaces `loop` by the values that `build` computes just before it. If that
/// meets an obstacle, what it has built is erased instead.
Obstacle replaceLoop(Operation *loop,
                     function_ref<Obstacle(SmallVectorImpl<Value> &)> build);

/// Replaces a loop whose iterations work on the tiles of some ops by those ops.
/// It is an `scf.forall`, or an `scf.for` over the steps of a reduction.
Obstacle untile(LoopLikeOpInterface loop);

/// Replaces `loop` by a kernel with a workgroup for each iteration.
Obstacle launchIterations(scf::ForallOp loop);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FORALL_FORALL_H
