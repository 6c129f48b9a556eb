//===- TileTypes.h - Settles and checks the types of tiles ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_TILETYPES_H
#define LANEWISE_LIB_TILES_TILETYPES_H

#include "Transforms/Kernel.h"

namespace mlir::lane {

/// Where control flow hands each accumulator on to.
class Flow {
public:
  explicit Flow(const Kernel &kernel);

  SmallVector<Value> getTargets(OpOperand &use) const {
    return targets.lookup(&use);
  }

  /// In the order of the program. Multiplies and waits can count as edges too.
  SmallVector<std::pair<OpOperand *, Value>>
  getEdges(bool throughMultiplies) const;

private:
  SmallVector<Operation *> ops;
  DenseMap<OpOperand *, SmallVector<Value>> targets;
};

/// The value of an integer that follows from constants.
std::optional<int64_t> evaluateConstant(Value result);

/// Leaves no `?` and no open layout in the tile types of `kernel`, and reports
/// any tile op that stands where it cannot be lowered.
LogicalResult settleTileTypes(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_TILETYPES_H
