//===- Markers.h - What the compiler tells the simulator --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_MARKERS_H
#define LANEWISE_LIB_SIMULATOR_MARKERS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::lane::sim {

/// Inline assembly that takes the lane bits of a cluster that must be complete.
constexpr llvm::StringLiteral kClusterMarker = "lanewise.cluster";

/// Inline assembly that takes an index, the extent accessed from it, and the
/// size and number of its dimension.
constexpr llvm::StringLiteral kIndexMarker = "lanewise.index";

/// Inline assembly that reports a failed assertion, whose message follows this.
constexpr llvm::StringLiteral kAssertionMarker = "lanewise.assertion ";

/// Module flags with the chip's name and the wave size.
constexpr llvm::StringLiteral kChipFlag = "lanewise.chip",
                              kWaveFlag = "lanewise.wave";

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_MARKERS_H
