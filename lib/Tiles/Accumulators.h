//===- Accumulators.h - Ops that compute on accumulators --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_ACCUMULATORS_H
#define LANEWISE_LIB_TILES_ACCUMULATORS_H

#include "Tiles/Tensor.h"

namespace mlir::lane {

/// Lowers the `lane.acc_*` ops, but for the store.
class AccumulatorLowering {
public:
  Value lower(TileBuilder &b, Operation *op);

private:
  Matrix reduce(TileBuilder &b, AccReduceOp op);
  void combineSubgroups(TileBuilder &b, AccReduceOp op, Tuple &totals);

  unsigned scratchOffset = 0, scratchBytes = 0;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_ACCUMULATORS_H
