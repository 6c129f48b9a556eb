//===- Packed.h - Weights with several codes in an element ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PACKED_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PACKED_H

#include "Offload/Analysis/Contraction.h"
#include "Offload/Emit/Codes.h"
#include "Offload/Emit/TileCode.h"

namespace mlir::lane::offload {

/// A factor that is unpacked from integers. One step loads a tile of those, and
/// has a multiply for each of their `fields`.
struct Packed {
  /// `axes` are those of the rows and of the columns.
  static std::optional<Packed> match(const Fusion &fusion,
                                     ArrayRef<Contraction> products,
                                     std::array<int, 2> axes);

  /// Whether the multiplies take bare codes, and each step's sum is scaled.
  bool isBare() const { return !codes.empty(); }
  /// A tile of the codes in field `number` of the tile `words`.
  Value unpack(KernelBuilder &b, Tiling tiling, size_t product, unsigned number,
               Value words) const;
  /// What the sum with those, and the sum with ones, must be multiplied by.
  /// `tiling` is that of the result.
  Tuple computeFactors(Point &step, Tiling tiling, size_t product) const;

  unsigned side, fields;
  /// The axis of the sum that counts the fields, and the one of the tiles.
  int field, depth;
  /// That of the other factor's lines.
  int other;
  Type element;
  /// For each product.
  SmallVector<Codes, 0> codes = {};
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_PACKED_H
