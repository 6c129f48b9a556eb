//===- Softmax.h - Sums about a centre --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_SOFTMAX_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_SOFTMAX_H

#include "Offload/Analysis/Fusion.h"

namespace mlir::lane::offload {

/// A sum of `exp(x - c)` or of `(x - c)^2`, whatever is rounded on the way.
struct CentredSum {
  static std::optional<CentredSum> match(const Reduction &sum);

  /// Null for squares.
  math::ExpOp power;
  arith::SubFOp difference;
  /// Whether the difference or the term is rounded.
  bool rounds;
};

/// A sum of exponentials that starts at zero, and whose centre is the largest
/// `x`. It lies between 1 and the number of its terms, or is 0 or NaN.
struct Softmax : CentredSum {
  static std::optional<Softmax> match(const Fusion &fusion,
                                      const Reduction &sum);

  /// That `x`.
  Value logit;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_SOFTMAX_H
