//===- Expand.cpp - Replaces lane ops by instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Expand.h"

#include "Analysis/LaneValues.h"
#include "Collectives/Batching.h"
#include "Collectives/Moves.h"
#include "Collectives/PresentLanes.h"
#include "Collectives/Reduce.h"
#include "Collectives/Scan.h"
#include "Collectives/Sort.h"
#include "Collectives/Votes.h"
#include "Support/Remarks.h"
#include "Support/Words.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
class Expander {
public:
  Expander(const Kernel &kernel, const Printer &printer,
           std::vector<Trace> *traces)
      : kernel(kernel), printer(printer), traces(traces), uniformity(kernel),
        presentLanes(uniformity), scratch(kernel) {}

  LogicalResult run();

private:
  bool sharesInstructions(Operation *lhs, Operation *rhs) const;
  SmallVector<Operation *> formBatch(Operation *first) const;
  std::optional<Participants> findParticipants(CrossLaneOpInterface op);
  template <typename OpT>
  Reduction describe(OpT op, Kind kind) {
    return {kind, op.getFastmath(),
            isa<VectorType>(op->getOperand(0).getType()), false,
            op.getWorkgroup() ? &scratch : nullptr};
  }
  Tuple expandReduces(Emitter &e, ArrayRef<Operation *> group);
  Tuple expandGroup(Emitter &e, ArrayRef<Operation *> group);
  LogicalResult expandBatch(SmallVector<Operation *> batch);

  const Kernel &kernel;
  const Printer &printer;
  std::vector<Trace> *traces;
  Uniformity uniformity;
  PresentLanes presentLanes;
  Scratch scratch;
  DenseSet<Operation *> pending;
};
} // namespace

/// Whether two ops can be lowered as one op on all their values.
bool Expander::sharesInstructions(Operation *lhs, Operation *rhs) const {
  if (lhs->getName() != rhs->getName() ||
      !lhs->getName().compareOpProperties(lhs->getPropertiesStorage(),
                                          rhs->getPropertiesStorage()))
    return false;
  Type left = lhs->getOperand(0).getType(),
       right = rhs->getOperand(0).getType();
  if (auto reduce = dyn_cast<ReduceOp>(lhs))
    return reduce.getKind() &&
           getElementTypeOrSelf(left) == getElementTypeOrSelf(right) &&
           isa<VectorType>(left) == isa<VectorType>(right) &&
           !matchFlag(lhs->getOperand(0)) == !matchFlag(rhs->getOperand(0));
  ValueBuilder builder(kernel, lhs);
  return isa<PermuteOp>(lhs) &&
         lhs->getNumOperands() == rhs->getNumOperands() &&
         countValueBits(builder, left) % kWordBits != 0 &&
         countValueBits(builder, right) % kWordBits != 0;
}

SmallVector<Operation *> Expander::formBatch(Operation *first) const {
  auto isChain = [](Operation *op) {
    return isa<ReduceOp, ScanOp, ArgReduceOp>(op);
  };
  if (!isChain(first) && !sharesInstructions(first, first))
    return {first};
  return gatherBatch(first, [&](Operation *op) {
    return pending.contains(op) && !op->use_empty() &&
           ((isChain(first) && isChain(op)) || sharesInstructions(first, op));
  });
}

std::optional<Participants>
Expander::findParticipants(CrossLaneOpInterface op) {
  Participants participants = {
      op.getLaneCluster(kernel.getWaveSize()), {}, uniformity.isConverged(op)};
  Outcome outcome;
  Emitter e(ValueBuilder(kernel, op), printer, participants, outcome);
  if (op.getWorkgroup()) {
    if (!kernel.hasOnlyFullSubgroups())
      participants.present = e.getExistingLanes();
  } else if (op.getPartial()) {
    Value present = presentLanes.get(e);
    if (!present)
      return std::nullopt;
    participants.present = e.make<arith::AndIOp>(present, e.getClusterMask());
  }
  return participants;
}

Tuple Expander::expandReduces(Emitter &e, ArrayRef<Operation *> group) {
  auto first = cast<ReduceOp>(group.front());
  Tuple values;
  SmallVector<plan::LaneSet> users;
  for (Operation *op : group) {
    llvm::append_range(values, op->getOperands());
    for (Value result : op->getResults())
      users.push_back(findUsers(kernel, result));
  }
  if (std::optional<Kind> kind = first.getKind())
    return reduceValues(e, describe(first, *kind), values, users);

  Combiner combiner(first.getCombiner().front());
  if (!first.getWorkgroup())
    return reduceTuple(
        e, combiner, values,
        llvm::accumulate(users, plan::LaneSet(0), std::bit_or()));
  return combineSubgroups(e, scratch, combiner,
                          reduceTuple(e, combiner, values, plan::laneBit(0)), 0)
      .total;
}

Tuple Expander::expandGroup(Emitter &e, ArrayRef<Operation *> group) {
  auto widen = [&](Value mask) {
    return Tuple{e.resize(mask, e.getI64Type())};
  };
  return TypeSwitch<Operation *, Tuple>(group.front())
      .Case([&](ReduceOp) { return expandReduces(e, group); })
      .Case([&](PermuteOp) {
        return expandPermutes(
            e, llvm::map_to_vector(group, llvm::CastTo<PermuteOp>));
      })
      .Case([&](ShuffleOp op) { return expandShuffle(e, op); })
      .Case([&](ScanOp op) { return expandScan(e, op, scratch); })
      .Case([&](SortOp op) { return expandSort(e, op); })
      .Case([&](TopKOp op) { return expandTopK(e, op); })
      .Case([&](BallotOp op) {
        return widen(expandBallot(e, op.getPredicate()));
      })
      .Case([&](MatchOp op) { return widen(expandMatch(e, op.getValue())); })
      .Case([&](AnyOp op) {
        return reduceValues(e, {Kind::OR}, {op.getPredicate()});
      })
      .Case([&](AllOp op) {
        return reduceValues(e, {Kind::AND}, {op.getPredicate()});
      })
      .Case([&](ArgReduceOp op) {
        auto [best, at] = reduceWithIndex(e, describe(op, op.getKind()),
                                          op.getValue(), op.getIndex());
        return Tuple{best, at};
      })
      .Case([&](ReduceScatterOp op) {
        return Tuple{reduceAndScatter(e, {op.getKind(), op.getFastmath()},
                                      op.getValue())};
      })
      .Case([&](RelayoutOp op) {
        if (op.getFrom() == op.getTo())
          return Tuple{op.getValue()};
        return Tuple{e.join(
            relayout(e, e.split(op.getValue()), op.getTo() == Layout::ColMajor),
            op.getType())};
      });
}

static std::string getTitle(ArrayRef<Operation *> group) {
  std::string name = getSourceName(group.front()).str();
  return group.size() == 1
             ? name
             : std::to_string(group.size()) + " x " + name + ", batched,";
}

LogicalResult Expander::expandBatch(SmallVector<Operation *> batch) {
  SmallVector<SmallVector<Operation *>> groups;
  for (Operation *op : batch) {
    auto *group = llvm::find_if(groups, [&](ArrayRef<Operation *> others) {
      return sharesInstructions(others.front(), op);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(op);
  }
  // Masks come first, as finding one may put code at the start of the block.
  SmallVector<Participants> participants;
  for (ArrayRef<Operation *> group : groups) {
    std::optional<Participants> found =
        findParticipants(cast<CrossLaneOpInterface>(group.front()));
    if (!found)
      return failure();
    participants.push_back(*found);
  }

  Operation *last = batch.back(), *end = last->getNextNode();
  for (auto [group, lanes] : llvm::zip_equal(groups, participants)) {
    Outcome outcome;
    Operation *first = group.front();
    if (traces)
      outcome.trace = &traces->emplace_back(first->getLoc(), getTitle(group),
                                            kernel.getTarget());
    Emitter e(ValueBuilder(kernel, first), printer, lanes, outcome);
    e.setInsertionPoint(end);
    Tuple results = expandGroup(e, group);
    if (outcome.failed)
      return failure();
    if (outcome.bridgedHalves)
      emitFallback(e.getLoc(), Stage::Lower, "LongGather")
          << "a gather cannot cross the halves of the wave on "
          << kernel.getTarget().str()
          << ", so this op takes a longer form; wave 32 avoids it";
    ArrayRef<Value> rest = results;
    for (Operation *op : group) {
      op->replaceAllUsesWith(rest.take_front(op->getNumResults()));
      rest = rest.drop_front(op->getNumResults());
    }
  }
  if (groups.size() > 1)
    interleave(std::next(last->getIterator()), end->getIterator());
  for (Operation *op : batch) {
    pending.erase(op);
    op->erase();
  }
  return success();
}

LogicalResult Expander::run() {
  SmallVector<Operation *> all = kernel.collect(), ops;
  for (Operation *op : llvm::reverse(all)) {
    if (isa<CrossLaneOpInterface>(op) && op->use_empty())
      op->erase();
    else if (isa<CrossLaneOpInterface>(op))
      ops.push_back(op);
  }
  pending.insert_range(ops);
  for (Operation *op : llvm::reverse(ops))
    if (pending.contains(op) && failed(expandBatch(formBatch(op))))
      return failure();
  return success();
}

LogicalResult lane::expandOps(const Kernel &kernel, const Printer &printer,
                              std::vector<Trace> *traces) {
  return Expander(kernel, printer, traces).run();
}
