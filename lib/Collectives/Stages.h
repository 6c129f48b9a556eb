//===- Stages.h - The rewrites that come before expansion -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_STAGES_H
#define LANEWISE_LIB_COLLECTIVES_STAGES_H

#include "Analysis/Uniformity.h"

namespace mlir::lane {

/// Replaces `lane.is_layout` and `lane.is_major` in `root`.
void resolveLayoutQueries(Operation *root);

/// Replaces each `lane.compress` in `root` by arithmetic.
void expandCompressions(Operation *root);

/// Replaces the queries of the target, `gpu.subgroup_size` among them, and
/// removes the branches that they rule out.
void resolveTargetQueries(const Kernel &kernel);

/// Replaces `gpu.subgroup_id` and `gpu.num_subgroups`.
void resolveSubgroupQueries(const Kernel &kernel);

/// Reports each op that the target's wave or the known block cannot hold.
LogicalResult checkLimits(const Kernel &kernel);

/// Whether `op` is one of upstream's cross-lane ops.
bool isStockCrossLaneOp(Operation *op);

/// Rewrites upstream's cross-lane ops as lane ops.
LogicalResult importStockOps(const Kernel &kernel);

/// What lowering gains from seeing the kernel around a call.
enum class CallerUse : uint8_t { None, Speed, Correctness };

/// Inlines, within `root`, the functions that have a use for their callers.
LogicalResult inlineCallees(Operation *root,
                            const DenseMap<Operation *, CallerUse> &uses);

/// Turns divergent `cf` branches and affine control flow into `scf`.
LogicalResult structureControlFlow(const Kernel &kernel);

/// Whether all lanes must run the instructions of `op`, although some may not
/// reach it: those of the workgroup, or on `generic` of the subgroup.
bool needsConvergence(Operation *op, const Target &target);

/// Takes such ops out of divergent branches and loops. The lanes that did not
/// reach them take part with values that change nothing.
LogicalResult convergeOps(const Kernel &kernel);

/// Turns each move whose sources are known into one `lane.permute`, together
/// with the permutes and selects around it where that is cheaper.
void findStaticMaps(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_STAGES_H
