//===- Footprint.h - The workgroup memory that tile code takes --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lowering places the buffers by these numbers. Offloading needs the bounds
// sooner, to choose tiles that will fit.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_FOOTPRINT_H
#define LANEWISE_LIB_PLAN_FOOTPRINT_H

#include "lanewise/Target/Target.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::lane::plan {

/// The period of the widest swizzle.
constexpr unsigned kSwizzleAlignment = 1024;
/// The most that the `workgroup` ops of a kernel, which are lowered later, take
/// as a rule.
constexpr unsigned kCollectiveBytes = 2048;
/// Scratch up to this size is not shared, which saves barriers.
constexpr unsigned kSmallScratchBytes = 2048;
/// An accumulator passes through workgroup memory in bands of this many rows,
/// and on its way to TMA in pieces of at most this many columns.
constexpr unsigned kBandRows = 16, kStagedColumns = 64;

/// What a tile of `bytes` takes, as the next must be aligned.
inline unsigned boundTileBytes(unsigned bytes) {
  return llvm::alignTo(bytes, kSwizzleAlignment);
}

/// What the TDM adds to a tile of `lines`, which it pads instead of swizzling.
inline unsigned boundPadding(const Target &target, unsigned lines) {
  return target.has(Feature::Tdm) ? 32 * lines : 0;
}

/// What a kernel takes apart from its tiles: with TMA, the room of collectives,
/// the slack for aligning the first tile, and the signals and drafts of maps.
inline unsigned boundFixedBytes(const Target &target) {
  return target.has(Feature::Tma) ? kCollectiveBytes + 2 * kSwizzleAlignment
                                  : 0;
}

/// What lets each subgroup among `threads` store results of 16 bits by TMA.
inline unsigned boundStagingBytes(const Target &target, unsigned threads) {
  return target.has(Feature::Tma)
             ? threads / target.getWaveSize() * kBandRows * kStagedColumns * 2
             : 0;
}

/// The least in which an accumulator of `columns` can change its layout.
inline unsigned boundExchangeBytes(unsigned columns) {
  return kBandRows * columns * sizeof(float);
}

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_FOOTPRINT_H
