//===- RuntimeCall.h - Calls the runtime from host code ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_RUNTIMECALL_H
#define LANEWISE_LIB_SUPPORT_RUNTIMECALL_H

#include "mlir/IR/Builders.h"

namespace mlir::lane {

/// Declares `name` in the enclosing module, if it is not there yet.
Value callRuntime(ImplicitLocOpBuilder &b, StringRef name, ValueRange arguments,
                  Type result = {});

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_RUNTIMECALL_H
