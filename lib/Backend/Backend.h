//===- Backend.h - From LLVM IR to an object for one chip -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_BACKEND_H
#define LANEWISE_LIB_BACKEND_BACKEND_H

#include "lanewise/Dialect/LaneDialect.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// Optimises `module` and gives it in `format`. `upstream` is the
/// `#nvvm.target` or `#rocdl.target` that holds further settings. Remarks go to
/// `loc`.
llvm::Expected<std::string> generateObject(llvm::Module &module, Location loc,
                                           const Target &target,
                                           Attribute upstream,
                                           CompilationTarget format);

/// Optimises `module` for this machine, and gives an object file.
llvm::Expected<std::string> generateHostObject(llvm::Module &module);

std::string writeBitcode(const llvm::Module &module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_BACKEND_H
