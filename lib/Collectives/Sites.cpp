//===- Sites.cpp - Keeps the ops of two branches apart --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Sites.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

static bool maySeeOtherLanes(Operation *op) {
  // Its parser would take the number for a kind of reduction. Whole subgroups
  // reach it, and its operands may vary, so it comes to no harm.
  if (op->getName().getStringRef() == "nvvm.barrier" &&
      op->getNumResults() == 0)
    return false;
  return isa<CallOpInterface, LLVM::CallIntrinsicOp, LLVM::InlineAsmOp>(op) ||
         (llvm::is_contained({"amdgpu", "nvgpu", "nvvm", "rocdl"},
                             op->getName().getDialectNamespace()) &&
          !isMemoryEffectFree(op));
}

static bool isInBranch(Operation *op) {
  for (; op->getBlock()->isEntryBlock(); op = op->getParentOp()) {
    Operation *parent = op->getParentOp();
    if (parent->hasTrait<OpTrait::IsIsolatedFromAbove>())
      return false;
    if (parent->getNumRegions() > 1 && !isa<LoopLikeOpInterface>(parent))
      return true;
  }
  return true;
}

void lane::numberSites(Operation *root) {
  Builder b(root);
  int32_t count = 0;
  root->walk([&](Operation *op) {
    if (maySeeOtherLanes(op) && isInBranch(op))
      op->setDiscardableAttr("site", b.getI32IntegerAttr(count++));
  });
}
