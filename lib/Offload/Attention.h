//===- Attention.h - Attention in a formula ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ATTENTION_H
#define LANEWISE_LIB_OFFLOAD_ATTENTION_H

#include "Offload/Contraction.h"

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
};

/// What the logit does to the scores, as far as that saves work.
struct Logit {
  Logit(const Fusion &fusion, const Attention &attention, int query);

  /// If the visible logits are the scores times a positive number, that number.
  std::optional<double> scale;
  /// A condition on the query and the key alone that hides a logit if it
  /// differs from `isVisibleIf`. Null if there is none.
  Value condition;
  bool isVisibleIf = true;
  /// What a hidden logit is, if that is finite.
  bool hidesFinitely = false;

  /// A key is visible only if `key - query`, times `sign`, is at most
  /// `rhs - lhs + slack`, where the two are taken at query 0 and key 0.
  struct Bound {
    Value lhs, rhs;
    int sign, slack;
  };
  SmallVector<Bound, 2> bounds;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ATTENTION_H
