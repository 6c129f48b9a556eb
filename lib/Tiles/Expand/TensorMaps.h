//===- TensorMaps.h - The tensor maps of a kernel ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Unless the host can give them, a kernel builds its maps itself. It then keeps
// its signature, and can describe any view. The engine reads a map from global
// memory. So a workgroup locks a slot of a pool there for as long as it runs.
// The pool has a slot for each workgroup that can run at one time, so none ever
// waits for one, and a cluster cannot be starved.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_TENSORMAPS_H
#define LANEWISE_LIB_TILES_EXPAND_TENSORMAPS_H

#include "Tiles/Expand/GlobalMatrix.h"

#include <map>

namespace mlir::lane {

class TensorMaps {
public:
  explicit TensorMaps(TileBuilder &b)
      : b(b), drafts(notes::kDrafts.take(b.getKernel().getOp())) {}

  /// The `i64` address of a map that copies `lines` lines of one panel that is
  /// `width` wide. It is ready by the first load or store after the descriptor.
  /// Null if it is known that no map can describe the matrix.
  Value get(const GlobalMatrix &matrix, unsigned width, unsigned lines);

  /// Sizes the pool.
  void finish();

private:
  void lockSlot();

  TileBuilder &b;
  /// Where the number of the slot is, and after it the draft of each map.
  unsigned drafts, slots = 0, made = 0;
  tile::MapPoolOp pool;
  std::map<std::tuple<const GlobalMatrix *, unsigned, unsigned>, Value> maps;
  /// The place after the barrier that comes before each op that copies.
  DenseMap<Operation *, Operation *> barriers;
};

/// Whether a tensor map can load, or store, this tile.
Expression fitsMap(const Window &window, bool stores = false);

/// Where a box starts, as a tensor map takes it.
struct BoxStart {
  /// That of the box at a place in a tile that fits its map.
  BoxStart(const Window &window, Expression line, Expression inner);

  Tuple coordinates, offsets;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_TENSORMAPS_H
