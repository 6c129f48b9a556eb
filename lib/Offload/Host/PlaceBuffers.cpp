//===- PlaceBuffers.cpp - The pass lane-place-buffers ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Host/Steps.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Selection.h"
#include "Support/Remarks.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

LogicalResult offload::placeBuffers(ModuleOp module, bool explains) {
  return forEachModule(module, [&](ModuleOp own) {
    SmallVector<func::FuncOp> pending = findPendingFunctions(own);
    if (!pending.empty() && failed(placeMemory(own, findBufferOwners(own))))
      return failure();
    for (func::FuncOp function : pending) {
      function->removeAttr(kPendingAttrName);
      IRRewriter rewriter(function);
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, function);
      simplify(function);
      emitExplanation(function.getLoc(), Stage::Offload, "Summary", explains)
          << summarize(function);
      queueLaunches(function);
    }
    releaseHeldOps(own);
    for (Operation &op : own)
      op.removeAttr(kLeftAttrName);
    return success();
  });
}
