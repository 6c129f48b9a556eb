//===- GlobalMatrix.h - The memref behind a descriptor ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H
#define LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H

#include "Tiles/Expand/Share.h"

namespace mlir::lane {

/// How the window of a `lane.window_descriptor` moves along one dimension.
struct Slide {
  /// Divides an `i32` that is not negative by `places`.
  Expression divide(Expression number) const;

  int64_t stride, before;
  /// An `i64`.
  Expression places;
  /// The `i32` that `divide` multiplies and shifts by.
  Expression reciprocal, shift;
};

/// Here dimensions count from the contiguous one, along which the *lines* run.
/// With a window or a table, that is the memref's last, whatever its stride.
/// The slices of an interleaved memref count as one run of channels.
struct GlobalMatrix {
  GlobalMatrix(TileBuilder &b, DescriptorOpInterface op);

  bool fillsWithNaN() const {
    return DescriptorOpInterface(op).getOob() == TensorMapOOBKind::OOB_NAN;
  }
  bool isLine() const { return lines == 1 || length == 1; }
  bool hasScatteredLines() const {
    return lane::hasScatteredLines(DescriptorOpInterface(op));
  }
  /// Whether each line is known to end before the next begins.
  bool hasSeparateLines() const;
  /// How many elements a place in a regular tile is from the tile's first.
  Expression getDistance(Expression line, Expression inner) const;
  /// Whether a regular tile can start at this place in a line.
  Expression canStartAt(Expression inner) const;
  /// The bits of an element that lies past the edges.
  Value getFill(TileBuilder &b) const;

  DescriptorOpInterface op;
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
  /// The channels in a slice, or 0 with no interleave, and the slices' stride.
  unsigned slice;
  Expression sliceStride;
  /// For dimensions 1 and up, if a window slides along them.
  SmallVector<Slide, 3> slides;
  /// The places of that window in all images, an `i32`.
  Expression numPlaces;
  /// The numbers of the lines, if they are gathered.
  Value table;
  /// Whether the chip's copies can take the address, sizes and strides.
  Expression isRegular;
};

/// Where a sliding window stands, as `i32` in the order of a `GlobalMatrix`.
struct Corner {
  /// The channel, the window's first element along each spatial dimension
  /// (negative within the padding), and the image.
  SmallVector<Expression> coordinates;
  /// The tap's place within the window, for each spatial dimension.
  SmallVector<Expression, 3> offsets;
};

/// One tile of a matrix.
struct Window {
  Window(TileBuilder &b, const GlobalMatrix &matrix, ValueRange indices);

  /// Whether no 16 bytes of the tile lie across the matrix's edge.
  Expression hasWholeChunks() const;
  /// Whether the window is regular, and all of it lies in the matrix. That is
  /// never assumed of scattered lines.
  Expression isInside() const;
  /// Whether an element of a regular window lies in the matrix. For scattered
  /// lines, `Lines` takes the place of this and of the accesses below.
  Expression contains(Expression line, Expression inner) const {
    return (line < lines) & (inner < length);
  }

  /// That of a line, an `i32`, of a regular tile of a matrix that has slides.
  Corner findCorner(Expression line) const;

  /// These take any window. They give the fill, or do nothing, past the edges.
  Value loadBits(TileBuilder &b, Spot spot) const;
  void store(TileBuilder &b, Spot spot, Value element) const;

  /// Stores a scalar, or an aligned vector, in a view of the matrix.
  void write(TileBuilder &b, Value value, Value memory,
             ValueRange indices) const;
  /// The matrix from the window's first element on, in one dimension.
  Value flatten(TileBuilder &b) const;

  const GlobalMatrix &matrix;
  /// With slides, these are the channel, the offsets and the first place.
  /// These are `i64`. `first` counts elements from the matrix's address.
  SmallVector<Expression> coordinates;
  Expression first, address;
  /// Whether the chip's copies can take this tile. If not, only `coordinates`
  /// and the accesses of single elements are of use.
  Expression isRegular;
  /// How much of the tile lies in the matrix.
  Expression lines, length;
  /// Whether stores add to what is there.
  bool adds = false;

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
void expandAdd(TileBuilder &b, AccAddOp op, const GlobalMatrix &matrix,
               const Share &share);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_GLOBALMATRIX_H
