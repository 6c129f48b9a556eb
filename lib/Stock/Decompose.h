//===- Decompose.h - Upstream's ops, made simple ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_STOCK_DECOMPOSE_H
#define LANEWISE_LIB_STOCK_DECOMPOSE_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::lane {

/// Whether `test` holds for an op in `root`.
bool holds(Operation *root, function_ref<bool(Operation *)> test);

/// Runs a pass on `module`, if that holds an op for which `isInput` holds. A
/// pass that does not run loads no dialects, which would lengthen every start.
LogicalResult runIfNeeded(ModuleOp module,
                          std::unique_ptr<Pass> (*createPass)(),
                          function_ref<bool(Operation *)> isInput);

/// Turns each `gpu.warp_execute_on_lane_0` into a branch and lane ops, so this
/// comes before `lane-lower`.
LogicalResult expandLaneZeroRegions(Operation *root);

/// Leaves only loops, branches and plain accesses to buffers that have a place.
/// `module` is host code, or holds just one `gpu.module`.
LogicalResult expandStructuredOps(ModuleOp module, bool isHost);

/// Then breaks the ops in `root` down into those that upstream converts to
/// LLVM.
/// `target` is null for host code.
LogicalResult decompose(Operation *root, const Target *target);

/// Mends what upstream's conversion gives that is not valid LLVM IR.
void repairConverted(Operation *root, bool isAmd);

} // namespace mlir::lane

#endif // LANEWISE_LIB_STOCK_DECOMPOSE_H
