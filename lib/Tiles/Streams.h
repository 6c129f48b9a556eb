//===- Streams.h - Turns streams into loads ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_STREAMS_H
#define LANEWISE_LIB_TILES_STREAMS_H

#include "Tiles/InFlight.h"

namespace mlir::lane {

/// Builds the `lane.ring_load` for load `number` of `stream`.
void createLoad(ImplicitLocOpBuilder &b, RingStreamOp stream, Value number);

/// Builds a loop of the first `count` loads of `stream`.
void createLoads(ImplicitLocOpBuilder &b, RingStreamOp stream, Value count);

/// Makes each wait for `ring` start a later load.
void pipelineStreams(const Kernel &kernel, RingOp ring);

/// Gives each stage of `ring` back as soon as nothing needs it.
void placeReleases(const Kernel &kernel, RingOp ring);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_STREAMS_H
