//===- Scratch.h - Workgroup memory that one op needs -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_SCRATCH_H
#define LANEWISE_LIB_TILES_SCRATCH_H

#include "Tiles/Flow.h"

namespace mlir::lane {

/// A trip of an accumulator through workgroup memory, to change its layout.
struct Exchange {
  /// That of a conversion, or of the partial results of a reduction whose
  /// dimension is split among subgroups. Empty if `op` needs none.
  static std::optional<Exchange> find(const Target &target, const Flow &flow,
                                      Operation *op);

  /// With less memory than `panels` has, the rows go in bands of a multiple of
  /// this many bytes.
  unsigned getBandBytes() const;

  plan::TileLayout from, to;
  plan::Panels panels;
};

/// The pieces in which each subgroup stages its part of a store, and stores it
/// by a tensor map. Empty if the store cannot go that way.
std::optional<plan::Panels> findStoreChunk(const Target &target,
                                           const Flow &flow, AccStoreOp op);

/// Places the waits, barriers and fences that keep the users of each buffer
/// apart. `buffers` has the offset and size of each op's scratch.
void placeBarriers(const Kernel &kernel,
                   const DenseMap<Operation *, plan::Buffer> &buffers);

/// Whether the kernel's tiles, if they take `bytes`, must be in its dynamic
/// workgroup memory.
bool needsDynamicMemory(const Kernel &kernel, unsigned bytes);

/// What the kernel must declare beyond its tiles, to align them by itself.
unsigned getAlignmentSlack(const Kernel &kernel, unsigned bytes,
                           unsigned alignment);

/// The sizes of a tensor map, and of a barrier in memory.
constexpr unsigned kMapBytes = 128, kSignalBytes = 8;

/// The signals by which multiplies into tensor memory are waited for: one more
/// than the most that a wait leaves in flight.
constexpr unsigned kMultiplySignals = 8;

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_SCRATCH_H
