//===- TileMarkers.h - What tile ops tell the simulator ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A marker stands before each tile op, and says what the source asks for,
// whichever instructions the chip then gets. Descriptors, rings, streams, tiles
// and accumulators appear as ids, which number the source's values from 1.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_TILEMARKERS_H
#define LANEWISE_LIB_SIMULATOR_TILEMARKERS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::lane::sim {

/// Inline assembly that takes a `TileEvent`, the number of regions around its
/// op, and then the operands of that event.
constexpr llvm::StringLiteral kTileMarker = "lanewise.tile";

enum class TileEvent : uint8_t {
  /// Its id, its peers and how far apart they are, a tile's rows and columns,
  /// the bytes of an element, and the memref's pointer, offset, sizes and
  /// strides.
  Descriptor,
  /// One of these may follow, with the same id. The tile's shape was then that
  /// of `row_major`. They have the places, stride and padding of each spatial
  /// dimension; or the bytes of an entry, and the table's pointer, offset, size
  /// and stride; or nothing.
  Window,
  Table,
  Interleave,
  /// Its id, its stages, and its descriptors.
  Ring,
  /// The ring, and the indices of all its descriptors.
  RingLoad,
  /// The ring, the stream's id, and its count.
  Stream,
  /// As `RingLoad`. All those of a stream come right after its start.
  StreamLoad,
  /// The ring, the stream or 0, and one id for all the tiles.
  RingWait,
  /// The result, and the two tiles.
  Multiply,
  /// The result, the operand, and `pending`.
  MultiplyWait,
  /// The tiles and accumulators that an op reads.
  Read,
  /// The bits of the value.
  Splat,
  /// The descriptor, and the indices.
  AccLoad,
  AccStore,
  AccAdd,
  /// Pairs of a value, and the one that control flow hands to it.
  Forward,
  End,
  /// The rest do not run. Their location is that of a load or store in the
  /// source, which tells its instructions from those of tile ops.
  AccessSite,
  /// A stream's count or indices depend on it.
  StreamSite,
  /// The same, and it reads workgroup or private memory.
  LocalStreamSite,
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_TILEMARKERS_H
