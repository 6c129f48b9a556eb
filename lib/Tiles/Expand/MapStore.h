//===- MapStore.h - Stores by a tensor map ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_MAPSTORE_H
#define LANEWISE_LIB_TILES_EXPAND_MAPSTORE_H

#include "Tiles/Expand/TensorMaps.h"

namespace mlir::lane {

/// Each subgroup stages and stores its own share, in pieces like `chunk`, so
/// none waits for another.
void storeByMap(TileBuilder &b, AccStoreOp op, const Window &window,
                const Share &share, const plan::Panels &chunk,
                TensorMaps &maps);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_MAPSTORE_H
