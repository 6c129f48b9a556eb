//===- DeviceLibraries.h - Resolves a kernel's external calls ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H
#define LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H

#include "lanewise/Target/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// Whether the vendor's libraries are installed, or the module's target lists
/// some of its own.
bool mayLinkLibraries(gpu::GPUModuleOp module, const Target &target);

/// Makes each op that could become a call of a library remember its name.
void markLibraryUsers(gpu::GPUModuleOp module);

/// Reports each call in `module`, which is in the LLVM dialect, that no library
/// at hand can answer, and names the op that it came from.
LogicalResult checkExternalCalls(gpu::GPUModuleOp module, const Target &target);

/// Links what `module` needs from the bitcode files in `paths`, and from the
/// vendor's libraries. The error names a function that none of them has.
llvm::Error linkDeviceLibraries(llvm::Module &module, const Target &target,
                                llvm::ArrayRef<std::string> paths);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_DEVICELIBRARIES_H
