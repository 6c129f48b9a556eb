//===- Steps.h - The steps of lane-place-buffers ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_HOST_STEPS_H
#define LANEWISE_LIB_OFFLOAD_HOST_STEPS_H

#include "Offload/HostCode.h"

namespace mlir::lane::offload {

/// Puts each buffer that a kernel may use where the GPU can reach it.
LogicalResult placeMemory(ModuleOp module, ArrayRef<func::FuncOp> functions);

/// Its launches, workspace, copies and waits, in words.
std::string summarize(func::FuncOp function);

/// Puts neighbouring launches on one stream, with a single wait at the end.
void queueLaunches(func::FuncOp function);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_HOST_STEPS_H
