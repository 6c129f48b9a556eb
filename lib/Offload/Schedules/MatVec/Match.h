//===- Match.h - Sums of a matrix times a few vectors -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_MATCH_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_MATCH_H

#include "Offload/Emit/Codes.h"

namespace mlir::lane::offload {

/// With more, tiles are faster.
constexpr int64_t kMostVectors = 32;

/// The input that has an element for each term of `sum`, if that multiplies it
/// by a few vectors. An element may also hold the codes of a short axis.
const Access *findMatrix(const Fusion &fusion, const Reduction &sum);
/// The reductions that have a result for each row and each vector.
SmallVector<const Reduction *> findRowSums(const Fusion &fusion);

/// Once it is described: the reduced axes but that of the fields, with the one
/// last along which the matrix is contiguous.
SmallVector<int> orderColumns(const Fusion &fusion);

/// The roles of the axes, in a fusion whose first such sum has a matrix.
struct MatVecAxes {
  explicit MatVecAxes(const Fusion &fusion);

  const Access &matrix;
  Axes rows, vectors;
  /// The axis of the codes within an element, or `kNoAxis`, and its size.
  int field;
  unsigned fields;
};

/// What the matrix unit can take of the terms of a sum.
struct Factors {
  /// For each of `findRowSums`, whose matrices run along the axis `along`.
  /// Empty unless they all have such factors, and take one vector in one order.
  static SmallVector<Factors, 2> findAll(const Fusion &fusion, int along);

  /// Floats of one type of 16 bits. The weight is null if there are codes.
  Value vector, weight;
  std::optional<Codes> codes;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_MATCH_H
