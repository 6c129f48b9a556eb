//===- MatrixBuilder.h - Matrices of one subgroup ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's matrix ops act on one subgroup, with no ring and no barrier. They
// share the instructions and the layouts of the tile ops.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_SUBGROUP_MATRIXBUILDER_H
#define LANEWISE_LIB_TILES_SUBGROUP_MATRIXBUILDER_H

#include "Tiles/Expand/Share.h"

namespace mlir::lane {

/// Operands are A[M,K], B[N,K] and C[M,N], numbered 0, 1 and 2. A layout may
/// span more than its matrix, and what lies past the edges is then anything.
class MatrixBuilder : public ValueBuilder {
public:
  using ValueBuilder::ValueBuilder;

  /// One that a subgroup runs alone. Null if the chip has none.
  const plan::MatrixInstruction *findInstruction(Type element,
                                                 bool allowsTf32) const;
  /// With no instruction, the layout is that of plain arithmetic.
  plan::TileLayout getLayout(const plan::MatrixInstruction *instruction,
                             unsigned operand, plan::Place shape) const;

  /// Calls `get` with the place of each register, which it keeps within
  /// `shape`, and with the register's number.
  Share gather(const plan::TileLayout &layout, plan::Place shape,
               function_ref<Value(Spot, unsigned)> get);
  /// Calls `put` for each element of the matrix, in one lane that holds it.
  void scatter(const Share &share, plan::Place shape,
               function_ref<void(Spot, Value, unsigned)> put);
  /// Replaces what lies at `size` or more along `dim`.
  Share cut(Share share, unsigned dim, unsigned size, Value fill);
  /// Gives all lanes the element at `place`.
  Value fetch(const Share &share, plan::Place place);

  /// The factors have the elements of the instruction, if there is one.
  Share multiply(const plan::MatrixInstruction *instruction, Share lhs,
                 Share rhs, Share sum, unsigned depth, bool isSigned = true);
  /// Converts floats, and extends or truncates integers.
  Value convert(Value value, Type element, bool isSigned = true);

  Value pack(const Share &share) {
    return join(share.values, VectorType::get(share.values.size(),
                                              share.values[0].getType()));
  }

private:
  Spot locate(const plan::TileLayout &layout, unsigned number);
  Share multiplyPlainly(const Share &lhs, const Share &rhs, Share sum,
                        unsigned depth, bool isSigned);
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_SUBGROUP_MATRIXBUILDER_H
