//===- MathExpansion.h - Math without a device library ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_MATHEXPANSION_H
#define LANEWISE_LIB_PIPELINES_MATHEXPANSION_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::lane {

/// Rewrites `math` ops on f32 and narrower floats, and the exact ones on f64,
/// as arithmetic and intrinsics that both vendors' back ends select.
void populateMathExpansionPatterns(RewritePatternSet &patterns);

/// Computes with floats of up to 8 bits in f32, as LLVM has no types for them.
void populateSmallFloatPatterns(RewritePatternSet &patterns);

/// Runs an elementwise op in f32 if `isNarrow` holds for a float type of it.
void populateWideningPattern(RewritePatternSet &patterns,
                             bool (*isNarrow)(Operation *, FloatType));

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_MATHEXPANSION_H
