//===- Program.h - Whole programs, with their host code ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_PROGRAM_H
#define LANEWISE_LIB_PROGRAM_PROGRAM_H

#include "Pipelines/Compile.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir::lane {

struct Program {
  /// The host code, with its kernels embedded.
  std::unique_ptr<llvm::Module> host;
  /// What can be called, in the format of Launch/Signature.h.
  std::string signatures;
  bool usesAmd = false;
};

/// Compiles `module`, with the entry points of EntryPoints.h.
FailureOr<Program> compileProgram(ModuleOp module,
                                  const CompileOptions &options,
                                  llvm::LLVMContext &context);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_PROGRAM_H
