//===- Checker.h - Checks the promises of the tile ops ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The rest of the simulator checks instructions, so what it notices depends on
// the chip. This part sees only markers and the source's own loads and stores,
// and gives the same verdict on every chip.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_TILES_CHECKER_H
#define LANEWISE_LIB_SIMULATOR_TILES_CHECKER_H

#include "Simulator/Instructions/Decoder.h"

namespace mlir::lane::sim {

/// The state of the checks in one launch.
class TileChecker;

/// Null if `kernel` has no tile ops. Reports a grid that they rule out.
std::shared_ptr<TileChecker> startTileChecks(const llvm::Function &kernel,
                                             Dim3 grid);

/// Returns false if `call` is not a marker of `TileMarkers.h`.
bool decodeTileMarker(Decoder &decoder, llvm::CallInst &call);

/// Each active lane is about to access `bytes`, at `offset` from its `pointer`.
void checkAgainstTiles(TileChecker &checker, const Wave &wave, Cell pointer,
                       Word offset, Word bytes, bool writes, bool isAtomic);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_TILES_CHECKER_H
