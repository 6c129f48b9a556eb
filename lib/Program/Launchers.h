//===- Launchers.h - One function for equal launches ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_LAUNCHERS_H
#define LANEWISE_LIB_PROGRAM_LAUNCHERS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane {

/// In each function with many launches of internal kernels, replaces them by
/// calls of one function for each kernel. A launch is hundreds of instructions
/// and up to a kilobyte of stack, and a model may have thousands.
void shareLaunches(ModuleOp module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_LAUNCHERS_H
