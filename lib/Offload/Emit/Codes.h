//===- Codes.h - Matrices of quantized weights ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_CODES_H
#define LANEWISE_LIB_OFFLOAD_EMIT_CODES_H

#include "Offload/Emit/Fragments.h"
#include "Offload/Emit/Point.h"

namespace mlir::lane::offload {

/// A sum of a vector times weights, each of which is a code of 4 or 8 bits
/// times a scale, plus an offset. Where a thread's codes share those two, it
/// sums the bare codes, and then scales and shifts that sum.
class Codes {
public:
  /// `field` is the axis that counts the codes within an element of `matrix`,
  /// if any. The thread's elements lie along the axis `along`.
  static std::optional<Codes> match(const Fusion &fusion, const Reduction &sum,
                                    const Access &matrix, int field, int along);

  /// The terms of one thread in each of some rows, which have a point for each
  /// field. All lanes of a subgroup must call it.
  Tuple sum(ArrayRef<Point *> points) const;
  /// Does to a sum of bare codes what the formula does to each code.
  Expression finish(Point &point, Expression ofCodes,
                    Expression ofVector) const;
  /// What that multiplies those two sums by, if each code is `base` too large.
  std::array<Expression, 2> findFactors(Point &point, double base) const;
  /// Whether those differ along a row, and whether the formula adds to a code.
  bool hasGroups() const;
  bool hasOffset() const;

  /// Whether the float `element` has the value of each code.
  bool fitIn(Type element) const;
  /// The codes of one row as words of two such floats, each of which is too
  /// large by `getBase`. `points` has one for each field.
  Tuple unpackPairs(ArrayRef<Point *> points, Type element) const;
  double getBase(KernelBuilder &b, Type element) const;
  /// The elements of `value` as words, in the order of those.
  Tuple orderPairs(ArrayRef<Point *> points, Value value) const;

  /// Where a code lies in its element.
  struct Field {
    unsigned low, width;
    bool isSigned;
  };
  /// Empty for codes that are floats.
  SmallVector<Field, kMostFields> fields;

private:
  bool findFields(Value integer, bool isSigned, int field);
  bool areNibbles() const;
  Tuple sumByQuads(ArrayRef<Point *> points, const Fragments &unit) const;
  Expression unpack(Point &point, size_t number, unsigned slot) const;

  const Fusion *fusion;
  Value vector, words;
  /// The ops from the code to the weight, each with the number of the operand
  /// that the code comes through.
  SmallVector<std::pair<Operation *, unsigned>> steps;
};

/// The float of 16 bits that `value` is a widening of, if any.
Value findHalf(Value value);
/// The elements of `value` in all slots of `points`, the points of each slot
/// side by side.
Tuple listElements(ArrayRef<Point *> points, Value value);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_CODES_H
