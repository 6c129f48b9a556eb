//===- Match.h - Attention in a formula -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_MATCH_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_MATCH_H

#include "Offload/Analysis/Contraction.h"

namespace mlir::lane::offload {

/// A product whose first factor is the softmax of a function of another.
struct Attention {
  /// The error says what is amiss, or is empty if this is no softmax at all.
  static llvm::Expected<Attention> match(const Fusion &fusion);

  /// The first factors are the queries and the weights.
  Contraction scores, values;
  /// What the softmax is taken of.
  Value logit;
  /// The axis that each product sums over.
  int head, key;
  /// Whether the weights are zero in a row whose logits are all minus infinity.
  bool isGuarded;
  /// The results that follow from the maximum and the sum of each row.
  Tuple statistics;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_MATCH_H
