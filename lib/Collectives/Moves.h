//===- Moves.h - Shuffles, permutes and relayouts ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_MOVES_H
#define LANEWISE_LIB_COLLECTIVES_MOVES_H

#include "Collectives/Emitter.h"

namespace mlir::lane {

/// The position that `position` reads in a shuffle, which may be out of range.
Value getShuffleSource(ValueBuilder &builder, ShuffleMode mode, Value position,
                       Value offset);

struct StaticShuffle {
  plan::LaneMap map;
  plan::LaneSet valid;
};

/// What `op` does, if its offset is known in every lane.
std::optional<StaticShuffle> findStaticShuffle(const Kernel &kernel,
                                               ShuffleOp op);

/// A shuffle that is `partial`, or whose offset is known only at run time.
Tuple expandShuffle(Emitter &emitter, ShuffleOp op);

/// The map of `op`, whose limits have been checked.
plan::LaneMap getLaneMap(PermuteOp op, unsigned waveSize);

/// Permutes with one map, which share words.
Tuple expandPermutes(Emitter &emitter, ArrayRef<PermuteOp> ops);

/// Takes the scalars in `slots` from row_major to col_major, or back.
Tuple relayout(Emitter &emitter, Tuple slots, bool toStriped);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_MOVES_H
