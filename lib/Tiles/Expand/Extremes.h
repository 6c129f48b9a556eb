//===- Extremes.h - Dense multiplies of extreme values ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_EXPAND_EXTREMES_H
#define LANEWISE_LIB_TILES_EXPAND_EXTREMES_H

#include "Tiles/Expand/Multiplies.h"

namespace mlir::lane {

/// Runs `multiply`. If that stands in for a sparse or scaled one, it is wrong
/// where a zero that it fills in meets an infinity or NaN, and where a scaled
/// element leaves the range of bf16. A subgroup whose tiles have such values
/// adds each term on its own instead.
Share multiplyUnlessExtreme(TileBuilder &b, const Product &product, Share sum,
                            Share (*multiply)(TileBuilder &, const Product &,
                                              Share));

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_EXPAND_EXTREMES_H
