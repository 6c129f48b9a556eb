//===- SharedLibrary.h - A module as a library for a GPU --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PROGRAM_SHAREDLIBRARY_H
#define LANEWISE_PROGRAM_SHAREDLIBRARY_H

#include "lanewise/Pipelines/Pipeline.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane {

/// The bytes of the file that `lane-compile --emit shared` makes of `module`,
/// which stays as it is. Errors are diagnostics. This runs `ld.lld`, and for
/// NVIDIA `ptxas` if that is installed.
FailureOr<std::string> compileSharedLibrary(ModuleOp module,
                                            const ProgramOptions &options);

} // namespace mlir::lane

#endif // LANEWISE_PROGRAM_SHAREDLIBRARY_H
