//===- Accumulators.h - Ops that compute on accumulators --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_ACCUMULATORS_H
#define LANEWISE_LIB_TILES_ACCUMULATORS_H

#include "Tiles/Tensor.h"

namespace mlir::lane {

class TensorMaps;

/// Lowers the `lane.acc_*` ops, but for the store.
class AccumulatorLowering {
public:
  Value lower(TileBuilder &b, Operation *op);

private:
  Matrix reduce(TileBuilder &b, AccReduceOp op);
  void combineSubgroups(TileBuilder &b, AccReduceOp op, Tuple &totals);

  unsigned scratchOffset = 0, scratchBytes = 0;
};

/// Stores take what memory is left, so they must be lowered last.
class StoreLowering {
public:
  StoreLowering(TileKernel &tiles, TensorMaps &maps)
      : tiles(tiles), maps(maps) {}

  void lower(AccStoreOp op, const Tensor &tensor);

private:
  /// The buffers that each subgroup has for `chunks` chunks; 0 if none fits.
  unsigned countBuffers(unsigned chunkBytes, unsigned chunks);
  void storeByTma(TileBuilder &b, const Window &window, Matrix &matrix,
                  const plan::SharedLayout &chunk, Value map, unsigned buffers);

  TileKernel &tiles;
  TensorMaps &maps;
  unsigned stagingOffset = 0, bytesPerSubgroup = 0;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_ACCUMULATORS_H
