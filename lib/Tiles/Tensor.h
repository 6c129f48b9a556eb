//===- Tensor.h - A descriptor's memref, at run time ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_TENSOR_H
#define LANEWISE_LIB_TILES_TENSOR_H

#include "Tiles/TileKernel.h"

namespace mlir::lane {

/// Here dimensions count from the contiguous one, and "rows" run along it.
struct Tensor {
  Tensor(TileKernel &tiles, DescriptorOp op);

  /// Puts a list in memref order into this order, or back.
  Tuple reorder(ValueRange values) const;
  bool fillsWithNaN() const {
    return DescriptorOp(op).getOob() == TensorMapOOBKind::OOB_NAN;
  }

  DescriptorOp op;
  Type element;
  bool isRowMajor;
  /// The shape of a tile.
  unsigned elementBytes, rows, columns;
  /// The buffer, and the `index` of the first element in it.
  Value buffer, offset;
  /// These are `i64`. Strides count elements.
  Value address;
  Tuple sizes, strides;
  /// Whether the chip's copies can take the address, sizes and strides.
  Value isRegular;
};

/// One tile of a tensor.
struct Window {
  Window(TileBuilder &b, const Tensor &tensor, ValueRange indices);

  /// Whether no 16 bytes of the tile lie across the tensor's edge.
  Value hasWholeChunks(TileBuilder &b) const;
  Value isInside(TileBuilder &b) const;

  /// Calls `access` with the memref's indices for a place in the tile, if that
  /// lies in the tensor.
  void visit(TileBuilder &b, Value row, Value column,
             function_ref<void(ValueRange)> access,
             function_ref<void()> otherwise = nullptr) const;

  const Tensor &tensor;
  /// These are `i64`. `first` counts elements from the tensor's address.
  Tuple coordinates;
  Value first, address;
  /// Whether the chip's copies can take this tile. If not, only `coordinates`
  /// and `visit` are of use.
  Value isRegular;
  /// How many rows and columns of the tile lie in the tensor.
  Value rows, columns;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_TENSOR_H
