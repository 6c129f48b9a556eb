//===- Fragments.h - The matrix unit, fed from registers --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_FRAGMENTS_H
#define LANEWISE_LIB_OFFLOAD_EMIT_FRAGMENTS_H

#include "Offload/Emit/KernelBuilder.h"
#include "Plan/MatrixPlan.h"

namespace mlir::lane::offload {

/// Multiplies some rows by some vectors, all of a float of 16 bits. Each lane
/// holds a part of a few of the rows, and the same part of one vector. A part
/// may be any elements in any order, so no lane needs another's loads.
class Fragments {
public:
  static constexpr unsigned kRows = 16;

  /// Empty if the chip has no such instruction.
  static std::optional<Fragments> find(const Target &target, Type element);

  /// This lane's first row, its vector, its part, and the first of the vectors
  /// whose sums it gets.
  Expression getRow(KernelBuilder &b) const { return locate(b, 0, 0); }
  Expression getVector(KernelBuilder &b) const { return locate(b, 1, 0); }
  Expression getPart(KernelBuilder &b) const;
  Expression getResult(KernelBuilder &b) const { return locate(b, 2, 1); }
  /// `value`, as the lane of the same row and of `part` has it.
  Value takeFromPart(KernelBuilder &b, Value value, unsigned part) const;

  /// Adds to `sums`, which has one for each of `results` in each of `rows`. The
  /// operands are words of two elements. All lanes must take part.
  Tuple multiply(KernelBuilder &b, ArrayRef<Tuple> ofRows,
                 ArrayRef<Value> ofVector, Tuple sums) const;
  Tuple createZeros(KernelBuilder &b) const;
  /// The sum of each of the vectors in `results`.
  Tuple sum(KernelBuilder &b, ArrayRef<Value> ofVector) const;

  Type element;
  /// The number of vectors and of parts, and what the length of a part must be
  /// a multiple of.
  unsigned vectors, parts, depth;
  /// How far the lane's rows, and the vectors of its sums, lie from the first.
  SmallVector<unsigned> rows, results;

private:
  Expression locate(KernelBuilder &b, unsigned operand, unsigned dim) const;

  StringRef name;
  std::array<plan::TileLayout, 3> layouts;
};

/// The words that hold `elements`, two in each.
Tuple packPairs(KernelBuilder &b, ArrayRef<Value> elements);
/// The bits of a word with two of `number`.
int64_t encodePair(Type element, double number);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_FRAGMENTS_H
