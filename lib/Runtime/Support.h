//===- Support.h - What MLIR's test programs call ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_RUNTIME_SUPPORT_H
#define LANEWISE_LIB_RUNTIME_SUPPORT_H

#include <string_view>

namespace mlir::lane {

/// The address of a function that stands in for one of upstream's runner
/// libraries, such as `printMemrefF32`, or null. Those libraries need LLVM.
void *findSupportFunction(std::string_view name);

} // namespace mlir::lane

#endif // LANEWISE_LIB_RUNTIME_SUPPORT_H
