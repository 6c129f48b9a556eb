//===- Rules.h - Misuse that shows without a run ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_RULES_H
#define LANEWISE_LIB_TILES_RULES_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// A window has at most this many places, in all its images. Along a dimension,
/// its padding and its image, or the way that it slides, take at most this many
/// elements. So both are numbered in 32 bits.
constexpr int64_t kMostPlaces = INT32_MAX, kLongestSlide = 1 << 30;

/// Reports a kernel that cannot hold tile ops, and each that stands where it
/// cannot be lowered.
LogicalResult checkTilePlaces(const Kernel &kernel);

/// Reports broken promises and limits, in a kernel whose types are settled.
LogicalResult checkTileUses(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_RULES_H
