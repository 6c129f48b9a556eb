//===- Spaces.h - The memory spaces of memrefs ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_SPACES_H
#define LANEWISE_LIB_DIALECT_SPACES_H

#include "mlir/IR/Attributes.h"

namespace mlir::lane {

/// Whether `space`, however it is spelled, is the generic or the global one.
bool isGlobalSpace(Attribute space);

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_SPACES_H
