//===- Approximations.h - Math that may be approximate ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_APPROXIMATIONS_H
#define LANEWISE_LIB_CONVERSION_APPROXIMATIONS_H

#include "lanewise/Target/Target.h"

namespace mlir {
class RewritePatternSet;

namespace lane {

/// Turns scalar f32 `math` ops that say `afn` into one instruction of the chip,
/// and likewise the widening of 8-bit floats. These patterns take precedence
/// over the expansions of lib/Math.
void populateApproximationPatterns(RewritePatternSet &patterns,
                                   const Target &target);

} // namespace lane
} // namespace mlir

#endif // LANEWISE_LIB_CONVERSION_APPROXIMATIONS_H
