//===- Chains.cpp - Accumulators that may be in flight --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Products.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::lane;

/// Whether two of `uses` of `acc` may run, or one of them twice.
static bool mayRunTwice(Value acc, ArrayRef<OpOperand *> uses) {
  for (auto [number, use] : llvm::enumerate(uses)) {
    for (Operation *op = use->getOwner();
         op->getBlock() != acc.getParentBlock();)
      if (op = op->getParentOp(); isa<LoopLikeOpInterface>(op))
        return true;
    for (OpOperand *other : uses.take_front(number))
      if (!insideMutuallyExclusiveRegions(use->getOwner(), other->getOwner()))
        return true;
  }
  return false;
}

SmallVector<Chain, 0> lane::findChains(const Kernel &kernel, const Flow &flow) {
  auto isLink = llvm::IsaPred<MmaOp, MmaWaitOp>;
  SmallVector<std::pair<OpOperand *, Value>> edges;
  for (Operation *op : kernel.collect())
    for (OpOperand &use : op->getOpOperands())
      if (isa<AccType>(use.get().getType()))
        for (Value to : isLink(op) ? SmallVector<Value>(op->getResults())
                                   : flow.getTargets(use))
          edges.emplace_back(&use, to);

  // A finished product that has several users is an ordinary value to them.
  auto isFinished = [](Value acc) {
    auto wait = acc.getDefiningOp<MmaWaitOp>();
    return wait && wait.getPending() == 0 &&
           mayRunTwice(
               acc, llvm::to_vector(llvm::make_pointer_range(acc.getUses())));
  };
  DenseSet<Value> leadOn;
  DenseSet<OpOperand *> onward;
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [use, to] : llvm::reverse(edges))
      if ((isLink(use->getOwner()) || leadOn.contains(to)) &&
          !isFinished(use->get()) && onward.insert(use).second)
        changed |= leadOn.insert(use->get()).second;

  SetVector<Value> members;
  llvm::EquivalenceClasses<Value> classes;
  for (auto op : kernel.collect<MmaOp>()) {
    members.insert(op);
    classes.insert(op);
  }
  auto continues = [&](OpOperand *use) {
    return members.contains(use->get()) && onward.contains(use);
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto [use, to] : edges) {
      if (!continues(use))
        continue;
      changed |= members.insert(to);
      classes.unionSets(use->get(), to);
    }
  }

  llvm::MapVector<Value, Chain> chains;
  for (Value member : members) {
    Chain &chain = chains[classes.getLeaderValue(member)];
    chain.members.push_back(member);
    if (auto multiply = member.getDefiningOp<MmaOp>())
      chain.multiplies.push_back(multiply);
    size_t first = chain.links.size();
    for (OpOperand &use : member.getUses())
      (continues(&use) ? chain.links : chain.exits).push_back(&use);
    chain.forks |= mayRunTwice(member, ArrayRef(chain.links).drop_front(first));
  }
  for (auto [use, to] : edges) {
    if (!members.contains(to) || continues(use))
      continue;
    SmallVector<OpOperand *> &entries =
        chains[classes.getLeaderValue(to)].entries;
    if (!llvm::is_contained(entries, use))
      entries.push_back(use);
  }
  return llvm::to_vector<0>(llvm::make_second_range(chains));
}
