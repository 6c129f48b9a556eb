//===- SimulatorChecks.h - Promises that the simulator checks ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lowered code no longer shows a memref's shape, or which lanes an op needed.
// Inline assembly carries them to the simulator; no back end ever sees it.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_INSTRUMENTATION_SIMULATORCHECKS_H
#define LANEWISE_LIB_INSTRUMENTATION_SIMULATORCHECKS_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/Builders.h"

namespace mlir::lane {

/// A marker of `Simulator/Markers.h`, whose arguments are indices.
void insertMarker(ImplicitLocOpBuilder &b, StringRef name,
                  ArrayRef<OpFoldResult> arguments);

/// Marks each cluster that a lane op in `root` needs complete.
void insertClusterChecks(Operation *root, const Target &target);

/// An access to `extent` elements from `index` on, along a dimension.
struct IndexUse {
  Value memref, index;
  int64_t dimension, extent;
};

/// Visits each index of each load and store in `root`, with a builder before
/// it.
void walkIndices(Operation *root,
                 function_ref<void(ImplicitLocOpBuilder &, IndexUse)> visit);

/// Marks the bounds of the indices of each load and store in `root`.
void insertIndexChecks(Operation *root);

} // namespace mlir::lane

#endif // LANEWISE_LIB_INSTRUMENTATION_SIMULATORCHECKS_H
