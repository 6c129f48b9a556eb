//===- PlaceBuffers.cpp - The pass lane-place-buffers ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Host/Steps.h"
#include "Offload/Offload.h"
#include "Support/Remarks.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

LogicalResult offload::placeBuffers(ModuleOp module, bool explains) {
  return forEachModule(module, [&](ModuleOp own) {
    SmallVector<func::FuncOp> pending = findPendingFunctions(own);
    if (pending.empty())
      return success();
    // Any other function may allocate what it passes to one of those.
    DenseSet<Operation *> onDevice = findDeviceCode(own);
    if (failed(placeMemory(
            own, llvm::filter_to_vector(own.getOps<func::FuncOp>(),
                                        [&](func::FuncOp function) {
                                          return !function.isExternal() &&
                                                 !onDevice.contains(function);
                                        }))))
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
    return success();
  });
}
