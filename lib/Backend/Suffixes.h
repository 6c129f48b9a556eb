//===- Suffixes.h - The suffix that NVIDIA code needs -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_SUFFIXES_H
#define LANEWISE_LIB_BACKEND_SUFFIXES_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// If the lowered `kernel` holds what its target's suffix does not allow,
/// warns, and gives its `gpu.module` the suffix that does, if that is within
/// `root`.
void raiseSuffix(Operation *root, const Kernel &kernel);

/// Refuses a kernel of `module` that declares more workgroup memory than ptxas
/// takes for `target`. With `onlyWarns`, the kernel passes.
LogicalResult checkDeclaredMemory(Operation *module, const Target &target,
                                  bool onlyWarns);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_SUFFIXES_H
