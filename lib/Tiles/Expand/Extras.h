//===- Extras.h - Metadata and scales of multiplies -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_EXTRAS_H
#define LANEWISE_LIB_TILES_EXPAND_EXTRAS_H

#include "Tiles/Expand/Multiplies.h"

#include <map>

namespace mlir::lane {

/// What a thread gives to the sparse or scaled instructions of a product,
/// beside their operands. Empty if its instructions are dense.
class Extras {
public:
  Extras(TileBuilder &b, const Product &product,
         const plan::TileLayout &result);

  /// The words of instruction `number` along K, for the part of the result that
  /// starts at `first`; and which part of them is its own.
  Tuple get(plan::Place first, unsigned number) const;
  unsigned getSelector(unsigned number) const { return number % uses; }

  /// Of the metadata, or of each operand's scales, in the order of their
  /// layout.
  SmallVector<Tuple, 2> words;

private:
  SmallVector<plan::TileLayout, 2> layouts;
  /// A word has `perWord` of a lane's elements. With the other lanes' words it
  /// spans `columns`, which serve `uses` instructions.
  unsigned perWord = 1, columns = 1, uses = 1;
};

/// The bits of one element.
Expression readElement(TileBuilder &b, const SharedTile &tile, Spot spot);

/// Gives the elements of an operand with its extras applied, for a dense
/// multiply: a sparse one with its zeros, and a scaled one in f32 or f64.
class ElementDecoder {
public:
  /// The column of `own` is a multiple of `run`.
  ElementDecoder(TileBuilder &b, const Product &product, unsigned operand,
                 Spot own, unsigned run, bool inF64 = false);

  /// The element that is `step` away from `own`.
  Value get(plan::Place step);
  /// Whether a sparse operand keeps that element.
  Expression isKept(plan::Place step);

private:
  /// Where the two values of its four stand, counted from `first`.
  std::array<Expression, 2> getPlaces(Spot first);
  Tuple decodeSparse(Spot first);
  Tuple decodeScaled(Spot first);

  TileBuilder &b;
  const Product &product;
  unsigned operand;
  Spot own;
  /// So many neighbours are decoded together. They share their four of K.
  unsigned together;
  Type wide;
  std::map<plan::Place, Tuple> known;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_EXTRAS_H
