//===- Lines.h - Tiles whose lines lie anywhere -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Under a sliding window, or through a table, each line of a tile has an
// address of its own, and may be absent. That address is a sum of two parts.
// One follows from the line's number, and takes divisions or a load to find.
// The other, of the tap and the first channel, is the same for the whole tile.
// A main loop changes only the second, so a thread finds the first before it.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_LINES_H
#define LANEWISE_LIB_TILES_EXPAND_LINES_H

#include "Tiles/Expand/GlobalMatrix.h"

namespace mlir::lane {

/// The lines of one tile of a matrix that has scattered lines. What it gives is
/// valid until the builder leaves the region that it was asked in.
class Lines {
public:
  /// If `areNear`, starts are `i32`, and count from close to the tile. That
  /// needs `fitInBuffer`.
  Lines(TileBuilder &b, const Window &window, bool areNear = false);

  struct Line {
    /// The elements from `first` to the tile's first channel.
    Expression start;
    Expression exists;
  };
  /// Takes an `i32`. Calls that give the same `key` must be for the same line.
  Line find(Expression number, std::optional<unsigned> key = std::nullopt);
  /// Whether the tile's channel `inner`, an `i32`, is one of the matrix.
  Expression hasChannel(Expression inner) const {
    return inner - skipped < channels;
  }

  /// Whether every element of the tile exists, as far as that is known without
  /// a look at the table.
  Expression areWhole() const;
  /// Whether each start of a regular tile comes to less than 2 GiB.
  Expression fitInBuffer() const;

  /// The address that starts count from.
  Expression getAddress() const {
    return matrix.address + first * matrix.elementBytes;
  }
  /// These access the elements that lie `distance` after that.
  Value load(Type type, Expression distance) const;
  void store(Value value, Expression distance) const;

private:
  /// What the number of a line alone tells.
  struct Place {
    Line line;
    /// Where its window is. With an absent image, that is far outside.
    SmallVector<Expression, 3> corner;
  };
  Place findPlace(Expression number) const;
  Line findRow(Expression number) const;
  Expression getFirstPlace() const;
  Expression getFirstImage() const;
  Expression toStart(Expression value) const {
    return areNear ? value.toI32() : value.toI64();
  }
  Value getIndex(Expression distance) const;

  TileBuilder &b;
  const Window &window;
  const GlobalMatrix &matrix;
  bool areNear;
  /// The index of the first line, and the elements from the matrix's address to
  /// where starts count from. Both are `i64`.
  Expression firstLine, first;
  /// The tile's channels before the matrix, and in it. None are in it if the
  /// batch or the tap lies outside.
  Expression skipped, channels;
  /// The matrix's buffer, in one dimension.
  Value flat;
  llvm::SmallDenseMap<unsigned, Line, 8> known;
};

/// Copies a tile to workgroup memory, whatever its strides and alignment.
void copyLines(TileBuilder &b, const Window &window, const SharedTile &tile);

/// Each thread accesses its own elements, as vectors where they are neighbours
/// in memory too. A store that `isRare` has only the code for single elements.
Tuple loadLines(TileBuilder &b, const Window &window,
                const plan::TileLayout &layout);
void storeLines(TileBuilder &b, const Window &window, const Share &share,
                bool isRare = false);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_LINES_H
