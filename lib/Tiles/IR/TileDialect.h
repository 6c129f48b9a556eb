//===- TileDialect.h - The dialect between the steps ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_IR_TILEDIALECT_H
#define LANEWISE_LIB_TILES_IR_TILEDIALECT_H

#include "Plan/MatrixPlan.h"
#include "lanewise/Dialect/LaneOps.h"

#include "Tiles/IR/TileEnums.h.inc"
#include "Tiles/IR/TileOpsDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Tiles/IR/TileAttributes.h.inc"

#define GET_OP_CLASSES
#include "Tiles/IR/TileOps.h.inc"

namespace mlir::lane {

/// For the element type of a `!lane.tile`.
plan::Element getElement(Type type, bool allowsTf32 = false);

inline unsigned getBytes(Type element) {
  return element.getIntOrFloatBitWidth() / 8;
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_IR_TILEDIALECT_H
