//===- OwnKernels.h - Memory that the program's kernels write ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_BUFFERS_OWNKERNELS_H
#define LANEWISE_LIB_OFFLOAD_BUFFERS_OWNKERNELS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// Gives each writable buffer of a `tensor.empty` memory of its own.
void allocateExposedEmpties(func::FuncOp function);

/// After bufferization: an allocation that kernels fill, and that is then
/// copied to a result of the function, becomes that result's memory.
void allocateInResults(func::FuncOp function);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_BUFFERS_OWNKERNELS_H
