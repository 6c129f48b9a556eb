//===- Combiners.h - The reductions that may be reordered -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_COMBINERS_H
#define LANEWISE_LIB_OFFLOAD_COMBINERS_H

#include "Support/CodeBuilder.h"
#include "lanewise/Dialect/LaneDialect.h"

namespace mlir::lane::offload {

struct Combiner {
  /// Floats of under 32 bits are combined as f32.
  static Type widen(Type type);
  /// Converts floats or truncates integers, in the shape of `value`.
  static Value convert(CodeBuilder &b, Value value, Type element);

  /// `type` may be a vector.
  Value getIdentity(CodeBuilder &b, Type type) const;
  Value apply(CodeBuilder &b, Value lhs, Value rhs) const;
  /// Whether a term may be taken twice.
  bool isIdempotent() const;

  StringLiteral opName;
  AllReduceOperation kind;
  arith::AtomicRMWKind operation;
};

/// If `next` combines `old` with a term: how, and that term.
std::pair<const Combiner *, Value> matchCombiner(Value next, Value old);

/// Recognizes an argmax or argmin in any spelling, by what its step does to a
/// few values. `index` counts the steps, and `isFresh` tells whether a value is
/// independent of `olds`. Gives a key that is largest for the step that wins,
/// or null.
Value buildSearchKey(CodeBuilder &b, ValueRange olds, ValueRange nexts,
                     Value index, function_ref<bool(Value)> isFresh);
const Combiner &getSearchCombiner();

/// The first step and the end of the steps that decide a search, from the
/// largest key. That is one step, or all `count` if there was a NaN, which each
/// spelling treats in its own way.
std::pair<Value, Value> findDecidingSteps(CodeBuilder &b, Value key,
                                          Value count);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_COMBINERS_H
