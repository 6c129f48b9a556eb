//===- Keys.h - Floats as integers that keep their order --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Integer minima fold into DPP moves and have a `redux`; those of floats need
// their operands quieted, and treat NaN and -0.0 differently on each chip.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_KEYS_H
#define LANEWISE_LIB_COLLECTIVES_KEYS_H

#include "Dialect/Kinds.h"
#include "Support/ValueBuilder.h"

namespace mlir::lane {

/// A signed integer of the same width that sorts as IEEE's total order does.
Value toTotalOrder(ValueBuilder &builder, Value value);
Value fromTotalOrder(ValueBuilder &builder, Value key, Type type);

/// Keys on which an integer kind does what a float minimum or maximum does.
/// Other kinds keep their values, with `index` as an integer.
class Keys {
public:
  /// With `nansTie`, all NaNs have one key.
  Keys(Kind kind, Type element, bool hasNaNs, bool nansTie = false);

  Kind getKind() const;

  /// These work one element at a time: ptxas 13.0 can drop a constant operand
  /// of `add.s16x2`.
  Value encode(ValueBuilder &builder, Value value) const;
  Value decode(ValueBuilder &builder, Value key) const;

private:
  enum class NaNs : uint8_t {
    Absent,
    /// Adding a constant wraps those of one sign round to the other end.
    Rotated,
    Replaced,
  };

  Value isNaN(ValueBuilder &builder, Value value) const;
  APInt getNaNKey(unsigned width) const;

  Kind kind;
  Type element;
  NaNs nans = NaNs::Absent;
  bool nansAreLowest = false;
  /// Whether keys are `i32`, as the type has no spare pattern at either end.
  bool widens = false;
  APInt rotation;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_KEYS_H
