//===- CodeObject.h - Versions of AMD's code objects ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_CODEOBJECT_H
#define LANEWISE_LIB_BACKEND_CODEOBJECT_H

#include "lanewise/Target/Target.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// Makes `module` follow the version `abi` of a `#rocdl.target`, such as "500".
/// It comes before the device libraries are linked.
llvm::Error setCodeObjectVersion(llvm::Module &module, const Target &target,
                                 llvm::StringRef abi);

/// The version that was set, in hundreds.
unsigned getCodeObjectVersion(const llvm::Module &module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_CODEOBJECT_H
