//===- Products.h - Chooses an instruction for each product -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_PRODUCTS_H
#define LANEWISE_LIB_TILES_PRODUCTS_H

#include "Tiles/Flow.h"

namespace mlir::lane {

/// The accumulators that lead from one multiply or wait to the next. They may
/// be in flight, so they have one engine and one layout.
struct Chain {
  SmallVector<MmaOp> multiplies;
  SmallVector<Value> members;
  /// Where a value from outside joins the chain, where a member goes on in it,
  /// and where anything else takes a member.
  SmallVector<OpOperand *> entries, links, exits;
  /// Whether a member goes on twice.
  bool forks = false;
};

SmallVector<Chain, 0> findChains(const Kernel &kernel, const Flow &flow);

/// Whether the engine of its multiply can take operand A straight from an
/// accumulator, with no trip through workgroup memory.
bool staysAccumulator(OpOperand &use);

/// Sets the instruction of each multiply, and the columns of all that is in
/// tensor memory. Remarks on each chain that misses the chip's best engine.
void chooseInstructions(const Kernel &kernel, ArrayRef<Chain> chains);

/// Sets the plan of `ring`, and the layout of a tile in workgroup memory, to
/// suit the multiplies that read them.
LogicalResult planRing(const Kernel &kernel, RingOp ring);
plan::Panels planStagedTile(AccToTileOp op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_PRODUCTS_H
