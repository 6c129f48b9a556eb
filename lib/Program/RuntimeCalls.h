//===- RuntimeCalls.h - What host code tells our runtime --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_RUNTIMECALLS_H
#define LANEWISE_LIB_PROGRAM_RUNTIMECALLS_H

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// Adds what the `mgpu` functions cannot say: which arguments of a kernel are
/// pointers, where each entry point starts and ends, and whether it can do
/// without its waits. The calls are skipped under MLIR's own runtime.
void addRuntimeCalls(llvm::Module &host);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_RUNTIMECALLS_H
