//===- Multiplies.h - The code of each kind of multiply ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_MULTIPLIES_H
#define LANEWISE_LIB_TILES_EXPAND_MULTIPLIES_H

#include "Tiles/Expand/Share.h"

#include <variant>

namespace mlir::lane {

/// Where a tile is: in workgroup memory, in registers, or from a column of
/// tensor memory on.
using TilePlace = std::variant<SharedTile, Share, unsigned>;

struct Product {
  /// Operand 0 or 1 in workgroup memory, seen as [M,K] or [N,K].
  SharedTile getShared(unsigned operand) const;
  bool isKMajor(unsigned operand) const {
    return !std::holds_alternative<SharedTile>(operands[operand]) ||
           getShared(operand).panels.innerDim == 1;
  }
  /// That of the instructions, which count a pair of 4-bit floats as one.
  unsigned getK() const;
  /// Whether threads must apply the extras to that operand themselves.
  bool isDecoded(unsigned operand) const;
  /// As the instructions take it.
  Type getOperandType() const;

  MmaOp op;
  std::array<TilePlace, 2> operands;
  /// Whether the accumulator is known to be zero.
  bool startsAtZero;
  /// The metadata of a sparse A, or the scales of A and of B.
  SmallVector<SharedTile, 2> extras = {};
};

Share multiplyPlainly(TileBuilder &b, const Product &product, Share sum);

/// For mma.sync, MFMA and WMMA, whose operands pass through registers.
Share multiplyFragments(TileBuilder &b, const Product &product, Share sum);

/// For wgmma. The result is in flight. With `overwrites`, a product that
/// starts at zero still takes the registers of `sum`.
Share startMultiply(TileBuilder &b, const Product &product, Share sum,
                    bool overwrites);

/// The matrix descriptor of an operand from (`first` + `step[0]`, `step[1]`)
/// on.
Value getMatrixDescriptor(TileBuilder &b, const Product &product,
                          unsigned operand, Expression first, plan::Place step);

/// Tensor memory, and the multiplies into it. One thread starts those, and only
/// its subgroup waits for them; a barrier tells the others.
class TensorMemory {
public:
  explicit TensorMemory(TileBuilder &b);

  void store(const Share &share, unsigned column);
  Share load(const plan::TileLayout &layout, Type element, unsigned column);

  /// A null `product` only counts as a multiply.
  void multiply(const Product *product);
  void wait(unsigned pending);

private:
  void synchronise();
  void storeExtras(const Product &product);
  void waitForAllBut(unsigned pending);
  /// Calls `visit` with the address, and the first register, of each 16.
  void forEachRun(const plan::TileLayout &layout, Type element, unsigned column,
                  function_ref<void(Value, unsigned)> visit);

  TileBuilder &b;
  Signals done;
  Variable issued;
  Expression base;
  unsigned extraColumn;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_MULTIPLIES_H
