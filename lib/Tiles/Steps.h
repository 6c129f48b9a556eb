//===- Steps.h - The steps that lower tile ops ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// They run in this order, and each leaves all that it has decided in the IR: as
// ops of the lane_tile dialect, and as the attributes of Notes.h. None of them
// makes a vendor's op; that is left to lib/Conversion.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_STEPS_H
#define LANEWISE_LIB_TILES_STEPS_H

#include "Collectives/Trace.h"
#include "Support/Kernel.h"

namespace mlir::lane {

/// Leaves no `?` and no open layout in the tile types, spells each op in its
/// simplest form, and reports the misuse that can be seen without a run.
LogicalResult settleTiles(const Kernel &kernel);

/// Gives each product an instruction, and each tile value a layout. Where a
/// user needs another layout, it gets a `lane_tile.convert`.
LogicalResult assignLayouts(const Kernel &kernel, std::vector<Trace> *traces);

/// Replaces streams by loads: in subgroups of their own if that pays, and else
/// ahead of each wait.
LogicalResult splitRoles(const Kernel &kernel, std::vector<Trace> *traces);

/// Gives each buffer an offset in workgroup memory, and places the barriers,
/// fences and waits that its reuse needs.
LogicalResult planMemory(const Kernel &kernel);

/// Turns tiles into the values of each thread, and tile ops into arithmetic,
/// cross-lane ops and the instructions of `lane_tile`.
LogicalResult expandTiles(const Kernel &kernel);

/// Whether `op` takes or gives a `!gpu.mma_matrix`.
bool usesSubgroupMatrices(Operation *op);

/// Expands `gpu.subgroup_mma_*` likewise. With `mayLeave`, those of a kernel
/// stay if upstream has an instruction for them that we lack.
LogicalResult lowerSubgroupMatrices(const Kernel &kernel, bool mayLeave);

/// Shares large contractions and reductions of vectors out among the lanes.
void distributeVectorOps(const Kernel &kernel, std::vector<Trace> *traces);

/// Expands `lane.peer_gather`.
LogicalResult expandPeerGathers(const Kernel &kernel);

/// The op that `kind` stands for. A negated integer is subtracted from zero.
StringRef getArithName(MMAElementwiseOp kind);

/// Erases the casts whose two types have become the same.
void eraseIdleCasts(const Kernel &kernel);

/// Marks a `gpu.func` that only the host code of its own program launches.
constexpr StringLiteral kInternalAttrName = "lane.internal";

/// Marks a load of an internal kernel whose memory the kernel before it does
/// not write, so that it need not wait for that one.
constexpr StringLiteral kEarlyAttrName = "lane.early";

/// Makes the launches in `host` give the dynamic workgroup memory, the extra
/// threads and the tensor maps that the kernels in `kernels` need.
void adjustLaunches(Operation *kernels, Operation *host);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_STEPS_H
