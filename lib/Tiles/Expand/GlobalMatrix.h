//===- GlobalMatrix.h - The memref behind a descriptor ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H
#define LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H

#include "Tiles/Expand/Share.h"

namespace mlir::lane {

/// Here dimensions count from the contiguous one, along which the *lines* run.
struct GlobalMatrix {
  GlobalMatrix(TileBuilder &b, DescriptorOp op);

  bool fillsWithNaN() const {
    return DescriptorOp(op).getOob() == TensorMapOOBKind::OOB_NAN;
  }
  bool isLine() const { return lines == 1 || length == 1; }
  /// The bits of an element that lies past the edges.
  Value getFill(TileBuilder &b) const;

  DescriptorOp op;
  Type element;
  unsigned elementBytes;
  /// The contiguous dimension of a tile, and its size along the other and that.
  unsigned innerDim, lines, length;
  /// The buffer, and the `index` of the first element in it.
  Value buffer;
  Expression offset;
  /// These are `i64`. Strides count elements.
  Expression address;
  SmallVector<Expression> sizes, strides;
  /// Whether the chip's copies can take the address, sizes and strides.
  Expression isRegular;
};

/// One tile of a matrix.
struct Window {
  Window(TileBuilder &b, const GlobalMatrix &matrix, ValueRange indices);

  /// Whether no 16 bytes of the tile lie across the matrix's edge.
  Expression hasWholeChunks() const;
  /// Whether the window is regular, and all of it lies in the matrix.
  Expression isInside() const;
  /// Whether an element of a regular window lies in the matrix.
  Expression contains(Expression line, Expression inner) const {
    return (line < lines) & (inner < length);
  }

  /// These take any window. They give the fill, or do nothing, past the edges.
  Value loadBits(TileBuilder &b, Spot spot) const;
  void store(TileBuilder &b, Spot spot, Value element) const;

  /// The matrix from the window's first element on, in one dimension.
  Value flatten(TileBuilder &b) const;

  const GlobalMatrix &matrix;
  /// These are `i64`. `first` counts elements from the matrix's address.
  SmallVector<Expression> coordinates;
  Expression first, address;
  /// Whether the chip's copies can take this tile. If not, only `coordinates`
  /// and the accesses of single elements are of use.
  Expression isRegular;
  /// How much of the tile lies in the matrix.
  Expression lines, length;

private:
  /// The memref's indices, and whether they lie in it.
  std::pair<Tuple, Expression> find(TileBuilder &b, Spot spot) const;
};

/// Each thread accesses its own elements: as vectors if the tile is aligned and
/// lies inside the matrix, and else one by one.
Share loadShare(TileBuilder &b, const Window &window,
                const plan::TileLayout &layout, Type element);
void storeShare(TileBuilder &b, const Window &window, const Share &share);
void storeElements(TileBuilder &b, const Window &window, const Share &share);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H
