//===- Sites.h - Keeps the ops of two branches apart ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_SITES_H
#define LANEWISE_LIB_COLLECTIVES_SITES_H

#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Upstream's greedy driver, and so its conversions for GPUs, merges blocks
/// that have the same ops. The lanes of two branches would then run them
/// together, and an operand that must be uniform or constant would vary. This
/// gives a number of its own to each call and vendor's op in a branch of
/// `root`.
void numberSites(Operation *root);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_SITES_H
