//===- Flow.cpp - How values and states pass through scf ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Flow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;

Flow::Flow(const Kernel &kernel) {
  SmallVector<Operation *> ops = kernel.collect();
  for (Operation *op : ops)
    if (auto branch = dyn_cast<RegionBranchOpInterface>(op))
      branch.getSuccessorOperandInputMapping(targets);
  for (Operation *op : ops)
    for (OpOperand &use : op->getOpOperands())
      for (Value target : getTargets(use))
        sources.try_emplace(target, &use);
}

Value Flow::getSource(Value target) const {
  OpOperand *use = sources.lookup(target);
  return use ? use->get() : Value();
}

Operation *Flow::findOrigin(Value acc) const {
  while (Value source = getSource(acc))
    acc = source;
  return acc.getDefiningOp();
}

Timeline::Timeline(const Kernel &kernel) {
  unsigned now = 0;
  kernel.getOp()->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = ++now;
    spans[op].second = now;
  });
}

plan::Buffer Timeline::start(Operation *op, unsigned size,
                             unsigned alignment) const {
  auto [first, last] = spans.at(op);
  return {size, alignment, first, last};
}

void Timeline::extend(plan::Buffer &buffer, Operation *op) const {
  auto [first, last] = spans.at(op);
  buffer.first = std::min(buffer.first, first);
  buffer.last = std::max(buffer.last, last);
}

void Timeline::extend(plan::Buffer &buffer, OpOperand &use) const {
  Operation *op = use.getOwner();
  extend(buffer, op);
  while (op->getBlock() != use.get().getParentBlock())
    if (op = op->getParentOp(); isa<LoopLikeOpInterface>(op))
      extend(buffer, op);
}

bool lane::isLiveAt(Value value, Operation *op) {
  Operation *definition = value.getDefiningOp(),
            *beside = definition->getBlock()->findAncestorOpInBlock(*op);
  if (!beside || !definition->isBeforeInBlock(beside))
    return false;
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (op->isAncestor(user))
      return true;
    for (Operation *outer = op;; outer = outer->getParentOp()) {
      Operation *other = outer->getBlock()->findAncestorOpInBlock(*user);
      if (other && (other == outer ? isa<LoopLikeOpInterface>(outer)
                                   : outer->isBeforeInBlock(other)))
        return true;
      if (outer == beside)
        return false;
    }
  });
}

bool lane::entersRegion(Operation *op) {
  // An `else` that is left out is an empty region, which changes no state.
  return isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp,
             tile::RolesOp>(op);
}
