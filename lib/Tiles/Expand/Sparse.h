//===- Sparse.h - The operands of sparse multiplies -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_SPARSE_H
#define LANEWISE_LIB_TILES_EXPAND_SPARSE_H

#include "Tiles/Expand/Multiplies.h"

#include <map>

namespace mlir::lane {

/// The metadata that a thread gives to the sparse instructions of a product.
/// Empty if its instructions are dense.
class Metadata {
public:
  Metadata(TileBuilder &b, const Product &product,
           const plan::TileLayout &result);

  /// The word and the selector of instruction `number` along K, for the rows
  /// from `first` on.
  std::pair<Value, unsigned> get(unsigned first, unsigned number) const;

  /// Those for one step along K come before those for the next rows.
  Tuple words;

private:
  plan::TileLayout layout;
  unsigned perWord = 1;
};

/// Gives the elements of a sparse A, zeros included, for a dense multiply.
class Decompressor {
public:
  /// The column of `own` is a multiple of `run`.
  Decompressor(TileBuilder &b, const Product &product, Spot own, unsigned run);

  /// The element that is `step` away from `own`.
  Value get(plan::Place step);

private:
  /// The two values of four neighbours, and their places less that of the
  /// first element that shares them.
  struct Group {
    Value values[2];
    Expression places[2];
  };

  Expression read(const SharedTile &tile, Spot spot);

  TileBuilder &b;
  const Product &product;
  Spot own;
  /// So many elements are known to share a group.
  unsigned together;
  std::map<plan::Place, Group> groups;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_SPARSE_H
