//===- TileChecks.h - Promises of the tile ops ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_INSTRUMENTATION_TILECHECKS_H
#define LANEWISE_LIB_INSTRUMENTATION_TILECHECKS_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// Puts a marker for the simulator before each tile op, and changes no op.
/// Calls and `lane.in_turn` must be inlined, and tile types settled.
void insertTileChecks(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_INSTRUMENTATION_TILECHECKS_H
