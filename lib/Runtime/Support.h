//===- Support.h - What MLIR's test programs call ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_SUPPORT_H
#define LANEWISE_LIB_RUNTIME_SUPPORT_H

#include <cstdint>
#include <string_view>

namespace mlir::lane {

/// Takes the bits of each argument in a word.
using SupportFunction = void (*)(const uint64_t *words);

/// A function that stands in for one of upstream's runner libraries, such as
/// `printMemrefF32`, or null. Those libraries need LLVM.
SupportFunction findSupportFunction(std::string_view name);

} // namespace mlir::lane

#endif // LANEWISE_LIB_RUNTIME_SUPPORT_H
