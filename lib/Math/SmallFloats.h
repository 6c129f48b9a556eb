//===- SmallFloats.h - Narrow floats, computed in f32 -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_MATH_SMALLFLOATS_H
#define LANEWISE_LIB_MATH_SMALLFLOATS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Computes with floats of up to 8 bits in f32, as LLVM has no types for them,
/// and rounds to each narrow float once, in the mode that the op names.
void populateSmallFloatPatterns(RewritePatternSet &patterns);

/// Runs an elementwise op in f32 if `isNarrow` holds for a float type of it.
void populateWideningPattern(RewritePatternSet &patterns,
                             bool (*isNarrow)(Operation *, FloatType));

} // namespace mlir::lane

#endif // LANEWISE_LIB_MATH_SMALLFLOATS_H
