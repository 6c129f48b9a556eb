//===- Trigonometry.h - Sines, cosines and tangents -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_MATH_TRIGONOMETRY_H
#define LANEWISE_LIB_MATH_TRIGONOMETRY_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Rewrites `math.sin`, `math.cos` and `math.tan` of f32 as arithmetic.
void populateTrigonometryPatterns(RewritePatternSet &patterns);

} // namespace mlir::lane

#endif // LANEWISE_LIB_MATH_TRIGONOMETRY_H
