//===- Reshapes.h - Reshapes between dynamic shapes -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_RESHAPES_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_RESHAPES_H

#include "Offload/Analysis/Sizes.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::lane::offload {

/// Spells each size that `op` takes as a product of symbols. Gives what
/// replaces its result, if it is a `tensor.reshape` or a `tensor.dim`. Ops must
/// come in order, so that no chain of arithmetic is followed far.
Value settleShape(CodeBuilder &b, Sizes &sizes, Operation *op);

/// Turns any chain of reshapes into one that splits dimensions and one that
/// merges them, where the sizes allow.
void populateReshapePatterns(RewritePatternSet &patterns, Sizes &sizes);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_RESHAPES_H
