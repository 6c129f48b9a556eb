//===- Combiner.h - The operator of a reduction or scan ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_COMBINER_H
#define LANEWISE_LIB_COLLECTIVES_COMBINER_H

#include "Collectives/Emitter.h"
#include "Dialect/Kinds.h"

namespace mlir::lane {

class Combiner {
public:
  /// Combines each value of a tuple on its own.
  explicit Combiner(Kind kind, arith::FastMathFlags fastmath = {})
      : kind(kind), fastmath(fastmath) {}
  explicit Combiner(Block &body) : body(&body) {}

  /// For tuples with one more value: whether a segment starts within them.
  Combiner withHeads(bool reverse) const;

  /// Empty for a region, or with heads.
  std::optional<Kind> getKind() const { return heads ? std::nullopt : kind; }
  bool waives(arith::FastMathFlags flag) const {
    return arith::bitEnumContainsAll(fastmath, flag);
  }

  /// False for a float minimum or maximum that needs keys to be right and fast.
  bool isExactOn(const Target &target, Type element) const;

  /// Whether LLVM can fold a DPP move of a `type` into the operator.
  bool foldsMoves(Type type) const;

  /// `lhs` comes from the lower lanes.
  Tuple apply(Emitter &emitter, const Tuple &lhs, const Tuple &rhs) const;

  /// The same for values that a scan reaches earlier and later.
  Tuple applyInOrder(Emitter &emitter, bool reverse, const Tuple &earlier,
                     const Tuple &later) const {
    return reverse ? apply(emitter, later, earlier)
                   : apply(emitter, earlier, later);
  }

private:
  Value applyKind(Emitter &emitter, Kind kind, Value lhs, Value rhs) const;

  std::optional<Kind> kind;
  arith::FastMathFlags fastmath = {};
  Block *body = nullptr;
  /// Whether segments run in reverse.
  std::optional<bool> heads;
};

/// The value that an exclusive scan starts from.
Value getIdentity(ValueBuilder &builder, Kind kind, Type type);

/// The value that leaves every other as it is, -0.0 and NaN included.
Value getNeutral(ValueBuilder &builder, Kind kind, Type type);

/// Splits `values` into scalars, and joins narrow ones that one instruction can
/// combine into vectors of one word. `joinParts` undoes it.
Tuple formParts(ValueBuilder &builder, ValueRange values);
Tuple joinParts(ValueBuilder &builder, ValueRange parts, ValueRange like);

/// The `i1` that `value` widens to 0 or 1, or null.
Value matchFlag(Value value);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_COMBINER_H
