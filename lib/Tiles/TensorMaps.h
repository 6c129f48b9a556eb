//===- TensorMaps.h - TMA's tensor maps, built by the kernel ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel builds its maps itself, so it keeps its signature, needs nothing of
// the host, and can describe any view. TMA reads a map from global memory. So a
// workgroup locks a slot of a pool there for as long as it runs.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_TENSORMAPS_H
#define LANEWISE_LIB_TILES_TENSORMAPS_H

#include "Tiles/Tensor.h"

namespace mlir::lane {

class TensorMaps {
public:
  explicit TensorMaps(TileKernel &tiles) : tiles(tiles) {}

  /// The `i64` address of a map that copies `rows` rows of one panel of
  /// `layout`. It is ready by the first load or store after the descriptor.
  Value get(const Tensor &tensor, const plan::SharedLayout &layout,
            unsigned rows);

  /// Sizes the pool.
  void finish();

  /// Whether a ring has made the kernel's workgroups a cluster.
  bool hasCluster = false;

private:
  void lockSlot();
  Value getPool(TileBuilder &b);
  Operation *findBarrier(Operation *descriptor);

  TileKernel &tiles;
  Operation *pool = nullptr;
  /// Where the number of the slot is kept.
  unsigned slotOffset = 0;
  std::map<std::tuple<const Tensor *, unsigned, unsigned>, Value> maps;
  DenseMap<Operation *, Operation *> barriers;
};

/// `[$map, {$map + 1, ...}]`, for a tensor of `rank` dimensions.
std::string spellTensorOperand(unsigned map, unsigned rank);

/// The map, and the coordinates of a place in the tile that starts at
/// `coordinates`.
Tuple getTensorOperands(TileBuilder &b, Value map, ValueRange coordinates,
                        Value row, Value column);

/// The first op from `from` on that holds a load or store, or else the end of
/// its block.
Operation *findNextCopy(Operation *from);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_TENSORMAPS_H
