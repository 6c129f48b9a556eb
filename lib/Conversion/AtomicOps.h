//===- AtomicOps.h - Atomic lane ops, as those of LLVM ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_ATOMICOPS_H
#define LANEWISE_LIB_CONVERSION_ATOMICOPS_H

#include "Support/Kernel.h"

namespace mlir::lane {

inline bool isAtomicOp(Operation *op) {
  return isa<AtomicLoadOp, AtomicStoreOp, AtomicAddOp, FenceOp>(op);
}

/// `orderAtomics` must follow, as the scopes have AMD's names.
void convertAtomicOps(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_ATOMICOPS_H
