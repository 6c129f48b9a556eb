//===- Powers.h - Powers whose exponent is a constant -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_MATH_POWERS_H
#define LANEWISE_LIB_MATH_POWERS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Turns powers with some constant exponents into products and square roots.
/// Unlike upstream's algebraic simplification, each rewrite keeps the result of
/// every zero, infinity and NaN, overflows only where the power does, and is at
/// least as accurate as the general expansion.
void populatePowerPatterns(RewritePatternSet &patterns);

} // namespace mlir::lane

#endif // LANEWISE_LIB_MATH_POWERS_H
