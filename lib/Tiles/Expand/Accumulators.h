//===- Accumulators.h - Maps, reductions and conversions --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_ACCUMULATORS_H
#define LANEWISE_LIB_TILES_EXPAND_ACCUMULATORS_H

#include "Tiles/Expand/Share.h"
#include "Tiles/Scratch.h"

namespace mlir::lane {

/// Whether one instruction adds or multiplies two pairs of f32.
bool hasPairs(TileBuilder &b);

Share expandMap(TileBuilder &b, AccMapOp op, ArrayRef<Share> operands);
void expandForEach(TileBuilder &b, AccForEachOp op, ArrayRef<Share> operands);
/// Each line lies within one subgroup.
Share expandScan(TileBuilder &b, AccScanOp op, const Share &source);
/// These have an `exchange` if they pass through workgroup memory.
Share expandReduce(TileBuilder &b, AccReduceOp op, const Share &source,
                   const std::optional<Exchange> &exchange);
Share expandConvert(TileBuilder &b, tile::ConvertOp op, const Share &source,
                    const std::optional<Exchange> &exchange);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_ACCUMULATORS_H
