//===- Store.h - Stores of accumulators -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_STORE_H
#define LANEWISE_LIB_TILES_STORE_H

#include "Tiles/TensorMaps.h"

namespace mlir::lane {

/// One store through TMA. Each subgroup stages and stores its own share, in
/// chunks of one atom's rows, so none waits for another.
struct TmaStore {
  /// Stores `matrix` if `isFast`, and else runs `otherwise`.
  void emit(TileBuilder &b, Value isFast, const Window &window, Matrix &matrix,
            function_ref<void()> otherwise) const;

  const Tensor &tensor;
  plan::SharedLayout chunk;
  Value map;
  /// The place of each chunk in a thread's share.
  SmallVector<std::pair<unsigned, unsigned>> places;
  /// Each subgroup has `buffers` buffers, and the first subgroup's start at
  /// `offset`.
  unsigned buffers, offset, bytesPerSubgroup;
  /// If there is one, all chunks but the first wait in registers, and one
  /// leaves after each later run of this multiply.
  MmaOp cover;

private:
  Tuple pack(TileBuilder &b, Matrix &matrix) const;
  /// The chunk's words are the first of `words`.
  void send(TileBuilder &b, unsigned number, ValueRange words,
            ValueRange coordinates) const;
  void defer(TileBuilder &b, Value isFast, const Window &window, Matrix &matrix,
             function_ref<void()> otherwise) const;
};

/// Stores take what memory is left, so they must be lowered last.
class TmaStores {
public:
  TmaStores(TileKernel &tiles, TensorMaps &maps) : tiles(tiles), maps(maps) {}

  /// Empty if TMA cannot serve `op`.
  std::optional<TmaStore> plan(AccStoreOp op, const Tensor &tensor);

  TileKernel &tiles;

private:
  MmaOp findCover(AccStoreOp op, const Tensor &tensor) const;

  TensorMaps &maps;
  unsigned offset = 0, bytesPerSubgroup = 0;
};

void lowerStore(AccStoreOp op, const Tensor &tensor, TmaStores &tma);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_STORE_H
