//===- DeviceLibraries.h - Resolves a kernel's external calls ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H
#define LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H

#include "lanewise/Target/Target.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// Links what `module` needs from the bitcode files in `paths`, and from the
/// vendor's libraries. The error names a function that none of them has.
llvm::Error linkDeviceLibraries(llvm::Module &module, const Target &target,
                                llvm::ArrayRef<std::string> paths);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H
