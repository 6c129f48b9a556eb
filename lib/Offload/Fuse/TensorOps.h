//===- TensorOps.h - Fusions for scans, sorts and scatters ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_TENSOROPS_H
#define LANEWISE_LIB_OFFLOAD_FUSE_TENSOROPS_H

#include "Offload/Fuse/Editor.h"
#include "lanewise/Dialect/LaneOps.h"

namespace mlir::lane::offload {

/// A scatter whose fusion so far only computes each update and its place.
struct OpenScatter {
  FusionOp fusion;
  /// This is retired, but for its region and its attributes.
  OwningOpRef<TensorScatterOp> source;
};

/// Gives each scan, sort and top-k a fusion of its own, and opens the scatters.
SmallVector<OpenScatter, 0> replaceTensorOps(Editor &editor);
OpenScatter openScatter(Editor &editor, TensorScatterOp op);
/// Once the indices are inlined, and so show which updates could meet.
void closeScatter(Editor &editor, const OpenScatter &scatter);

/// Scans `terms` along `axis` of the fusion that is being built, which becomes
/// a scan. `combine` takes the left values and then the right ones.
fuse::RunningOp createRunning(CodeBuilder &b, ValueRange terms, Value axis,
                              function_ref<Tuple(ValueRange)> combine);
/// Sorts `keys` along `axis` in the same way. `rank` may be null.
fuse::RankOp createRank(CodeBuilder &b, ValueRange keys, Value axis,
                        Value rank);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_TENSOROPS_H
