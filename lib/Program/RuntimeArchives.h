//===- RuntimeArchives.h - The runtime, for the linker ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_RUNTIMEARCHIVES_H
#define LANEWISE_LIB_PROGRAM_RUNTIMEARCHIVES_H

#include <string_view>

namespace mlir::lane {

/// The bytes of libLanewiseCuda.a and of libLanewiseRuntime.a. The compiler
/// holds them, so it needs no file of Lanewise's wherever it is embedded.
std::string_view getCudaArchive();
std::string_view getRuntimeArchive();

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_RUNTIMEARCHIVES_H
