//===- MathExpansion.h - Math without a device library ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_MATH_MATHEXPANSION_H
#define LANEWISE_LIB_MATH_MATHEXPANSION_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Rewrites `math` ops on f32 and narrower floats, and the exact ones on f64,
/// as arithmetic and intrinsics that both vendors' back ends select.
void populateMathExpansionPatterns(RewritePatternSet &patterns);

/// Rewrites `math` ops as calls of the C library, or as arithmetic where that
/// has no such function.
void populateHostMathPatterns(RewritePatternSet &patterns);

} // namespace mlir::lane

#endif // LANEWISE_LIB_MATH_MATHEXPANSION_H
