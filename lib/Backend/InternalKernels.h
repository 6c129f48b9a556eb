//===- InternalKernels.h - Kernels whose launches are all known -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_INTERNALKERNELS_H
#define LANEWISE_LIB_BACKEND_INTERNALKERNELS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::lane {

/// Spreads the internal kernels of each `gpu.module` in `root` over several
/// modules, which can be compiled at the same time. How it does so depends on
/// nothing but the IR.
void spreadInternalKernels(ModuleOp root);

/// Replaces each memref argument of the lowered `kernel` by a pointer and what
/// its type leaves open, and makes `launches` pass those. Stock MLIR would pass
/// the whole descriptor.
void shortenArguments(gpu::GPUFuncOp kernel,
                      ArrayRef<gpu::LaunchFuncOp> launches);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_INTERNALKERNELS_H
