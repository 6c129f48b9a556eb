//===- Formula.h - Joins the bodies of a group's ops ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_FORMULA_H
#define LANEWISE_LIB_OFFLOAD_FUSE_FORMULA_H

#include "Offload/Analysis/Fusion.h"
#include "Offload/Fuse/Group.h"

namespace mlir::lane::offload {

/// A part for a `lane_fuse.fusion`, which is in none yet.
struct Formula {
  /// `sizes` has one for each axis, or is empty. `fill` has just set the memref
  /// that the root updates, or is null.
  Formula(const Group &group, ValueRange sizes, linalg::FillOp fill = {});

  /// Null if something outside a reduction uses its values on the way.
  std::unique_ptr<Block> body;
  /// The result of a member that each output stands for.
  Tuple results;
  /// The members that have a `lane.schedule`, with that.
  SmallVector<std::pair<Operation *, Attribute>> requests;
};

/// What a group would be as a fusion.
struct Draft {
  explicit Draft(const Group &group);

  Formula formula;
  std::optional<Fusion> fusion;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_FORMULA_H
