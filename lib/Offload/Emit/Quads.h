//===- Quads.h - Sums of 4-bit codes on the matrix unit ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_QUADS_H
#define LANEWISE_LIB_OFFLOAD_EMIT_QUADS_H

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// Multiplies each lane's codes by its elements of a vector, and sums those of
/// four neighbouring lanes. All lanes of the subgroup must take part.
class Quads {
public:
  static constexpr unsigned kLanes = 4, kCodesInWord = 8;

  /// `elements` are of f16 or bf16, one for each code of a lane.
  Quads(KernelBuilder &b, ArrayRef<Value> elements);

  /// The sums for two rows, given the words of each.
  std::array<Expression, 2> sum(std::array<ArrayRef<Value>, 2> rows,
                                bool isSigned) const;

  /// True in the one lane of the four whose sums mean anything.
  Expression hasSums;
  /// The sum of the elements.
  Expression ofVector;

private:
  std::array<Expression, 2> multiply(std::array<ArrayRef<Value>, 2> rows) const;

  KernelBuilder &b;
  Type element;
  /// The elements, in the words in which their codes come out.
  Tuple pairs;
  Expression isOdd, base;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_QUADS_H
