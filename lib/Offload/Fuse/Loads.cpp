//===- Loads.cpp - Turns the loads of a formula into reads ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A pad or a concatenation loads under conditions, at places that it computes.
// As reads, those can take whole vectors, and their producers can be inlined.
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Each dimension may become an axis of its own.
constexpr unsigned kMostDimensions = 12;

static bool isLoad(Operation *op) {
  return isa<tensor::ExtractOp, memref::LoadOp>(op) &&
         op->getNumOperands() <= 1 + kMostDimensions &&
         op->getResult(0).getType().isSignlessIntOrIndexOrFloat();
}

/// Whether `op` only keeps loads from going astray.
static bool guardsLoads(scf::IfOp op) {
  return holds(op, isLoad) && !holds(op, [](Operation *inner) {
           if (auto branch = dyn_cast<scf::IfOp>(inner))
             return branch.getNumResults() == 0;
           if (isa<tensor::ExtractOp, memref::LoadOp>(inner))
             return !isLoad(inner);
           return inner->getNumRegions() != 0 || !isCheap(inner);
         });
}

/// Moves `op` to the builder's place, for where `mask` holds.
static void lift(CodeBuilder &b, Operation *op, Value mask) {
  b.setLoc(op->getLoc());
  Tuple results;
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Expression condition = b.of(branch.getCondition());
    for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
      Expression own = side == branch.thenBlock() ? condition : !condition;
      // Under a false mask, the condition may be poison.
      Value inner = mask ? b.truth(false).unless(b.of(mask), own) : own;
      for (Operation &each :
           llvm::make_early_inc_range(side->without_terminator()))
        lift(b, &each, inner);
    }
    for (auto [onTrue, onFalse] : llvm::zip_equal(
             branch.thenYield().getResults(), branch.elseYield().getResults()))
      results.push_back(b.of(onFalse).unless(condition, onTrue));
  } else if (isLoad(op)) {
    results = {createRead(
        b, op->getOperand(0),
        llvm::map_to_vector(op->getOperands().drop_front(),
                            [](Value index) { return Subscript::of(index); }),
        mask)};
  } else {
    return op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  }
  op->replaceAllUsesWith(results);
  op->erase();
}

void offload::liftLoads(Block &part) {
  for (Operation &op : llvm::make_early_inc_range(part)) {
    auto branch = dyn_cast<scf::IfOp>(op);
    if (branch ? !guardsLoads(branch) : !isLoad(&op))
      continue;
    CodeBuilder b(op.getLoc(), &part, std::next(op.getIterator()));
    lift(b, &op, {});
  }
  shareReads(part);
  eraseUnused(part);
}
