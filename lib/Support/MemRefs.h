//===- MemRefs.h - Where a memref lies, and its size ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_MEMREFS_H
#define LANEWISE_LIB_SUPPORT_MEMREFS_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::lane {

/// Whether `type` is a memref in workgroup memory, however that is spelled.
bool isInWorkgroupMemory(Type type);

/// The size of a buffer of static shape at `site`. It saturates.
uint64_t getBufferBytes(Operation *site, MemRefType type);

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_MEMREFS_H
