//===- Steps.h - The steps of lane-assign-buffers ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_BUFFERS_STEPS_H
#define LANEWISE_LIB_OFFLOAD_BUFFERS_STEPS_H

#include "Offload/Analysis/Sizes.h"
#include "Offload/IR/FuseDialect.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// For a `bufferization.to_tensor` whose memory is to hold a new value, the
/// store that says so.
using Stores = DenseMap<Operation *, Operation *>;

/// Asks each fusion to write where its result is going anyway: into the memory
/// that it is stored to, or over the value that a loop carries. Upstream's
/// analysis then decides whether it may.
Stores chooseDestinations(func::FuncOp function);

/// That analysis sees no op on memrefs. This makes each `to_tensor` read-only
/// if such an op could see a write to it, and a copy if one could change it.
void isolateTensors(func::FuncOp function, const Stores &stores);

void registerBufferizationModels(DialectRegistry &registry);

/// Gives each access of `op` a view with one dimension for each of its axes,
/// and merges the axes that lie one after the other in all of them. The builder
/// is before `op`.
void assignStrides(CodeBuilder &b, Sizes &sizes, FusionOp op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_BUFFERS_STEPS_H
