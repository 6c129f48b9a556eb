//===- Converge.cpp - Takes ops out of divergent control flow -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A barrier, or a portable shuffle, must be run by every lane. So the outermost
// divergent construct around such an op is opened up, again and again:
//
//   if c { A; op; B }      becomes   if c { A }; op(c ? x : neutral); if c { B
//   } for i in a..b { X }    becomes   for k in 0..longest { if k < trips { X }
//   }
//
//===----------------------------------------------------------------------===//

#include "Transforms/Combiner.h"
#include "Transforms/Stages.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

bool lane::needsConvergence(Operation *op, const Target &target) {
  auto collective = dyn_cast<CrossLaneOpInterface>(op);
  if (!collective)
    return false;
  if (collective.getWorkgroup())
    return collective.getPartial();
  unsigned waveSize = target.getWaveSize();
  return target.has(Feature::PortableShuffle) &&
         (collective.getPartial() ||
          collective.getLaneCluster(waveSize).size < waveSize);
}

static Tuple createPoison(ValueBuilder &b, TypeRange types) {
  return llvm::map_to_vector<2>(
      types, [&](Type type) -> Value { return ub::PoisonOp::create(b, type); });
}

/// A copy of `op` whose region also takes and gives whether a lane is present.
template <typename OpT>
static OpT addPresence(ValueBuilder &b, OpT op, Value present) {
  size_t count = op.getValues().size();
  Block &body = op.getCombiner().front();
  Value hasLeft = body.insertArgument(count, b.getI1Type(), b.getLoc());
  Value hasRight = body.addArgument(b.getI1Type(), b.getLoc());
  Tuple left(body.getArguments().take_front(count));
  Tuple right(body.getArguments().slice(count + 1, count));
  Operation *yield = body.getTerminator();
  b.setInsertionPoint(yield);
  Tuple results =
      b.select(hasLeft, b.select(hasRight, yield->getOperands(), left), right);
  results.push_back(b.make<OrIOp>(hasLeft, hasRight));
  yield->setOperands(results);

  b.setInsertionPoint(op);
  for (OpOperand &value : op.getValuesMutable())
    value.set(b.select(present, value.get(), b.zero(value.get().getType())));
  op.getValuesMutable().append(present);
  Tuple identity;
  if constexpr (std::is_same_v<OpT, ScanOp>) {
    identity = op.getIdentity();
    if (!identity.empty())
      op.getIdentityMutable().append(b.boolean(false));
  }
  auto wider = OpT::create(b, op->getOperands(), op.getProperties(), {});
  wider.getCombiner().takeBody(op.getCombiner());
  results = wider.getResults().take_front(count);
  if (!identity.empty())
    results = b.select(wider.getResult(count), results, identity);
  llvm::append_range(
      results, wider.getResults().drop_front(count + 1).take_front(count));
  op->replaceAllUsesWith(results);
  op->erase();
  return wider;
}

/// Makes the lanes without `present` count for nothing in `op`.
static Operation *maskCollective(ValueBuilder &b, Operation *op,
                                 Value present) {
  auto mask = [&](OpOperand &operand, Value neutral) {
    operand.set(b.select(present, operand.get(), neutral));
  };
  auto maskByKind = [&](auto typed, Kind kind) {
    typed.setFastmath(typed.getFastmath() &
                      ~(FastMathFlags::nnan | FastMathFlags::ninf));
    mask(op->getOpOperand(0), getNeutral(b, kind, op->getOperand(0).getType()));
    return op;
  };
  auto maskCombining = [&](auto typed) -> Operation * {
    std::optional<Kind> kind = typed.getKind();
    return kind ? maskByKind(typed, *kind) : addPresence(b, typed, present);
  };
  if (!cast<CrossLaneOpInterface>(op).getPartial())
    return op;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return maskCombining(reduce);
  if (auto scan = dyn_cast<ScanOp>(op)) {
    for (OpOperand &head : scan.getHeadMutable())
      mask(head, b.boolean(false));
    return maskCombining(scan);
  }
  if (auto best = dyn_cast<ArgReduceOp>(op)) {
    mask(best.getIndexMutable(),
         getIdentity(b, Kind::MINSI, best.getIndex().getType()));
    return maskByKind(best, best.getKind());
  }
  if (auto ballot = dyn_cast<BallotOp>(op))
    mask(ballot.getPredicateMutable(), b.boolean(false));
  return op;
}

namespace {
class Converger {
public:
  explicit Converger(const Kernel &kernel) : kernel(kernel) {
    Uniformity uniformity(kernel);
    for (Operation *op : kernel.collect())
      branches[op->getBlock()] = uniformity.ofBranch(op->getBlock());
  }

  LogicalResult converge(Operation *op);

private:
  scf::IfOp wrap(ValueBuilder &b, Value condition, Block::iterator begin,
                 Block::iterator end, ValueRange results, ValueRange otherwise);
  Operation *hoistFromIf(scf::IfOp branch, Operation *child, Operation *op);
  void openLoop(scf::ForOp loop, bool workgroup);

  const Kernel &kernel;
  DenseMap<Block *, Agreement> branches;
};
} // namespace

/// Moves a range of ops into a new `scf.if`, which yields `results`.
scf::IfOp Converger::wrap(ValueBuilder &b, Value condition,
                          Block::iterator begin, Block::iterator end,
                          ValueRange results, ValueRange otherwise) {
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(llvm::make_range(begin, end)));
  auto branch = scf::IfOp::create(b, results.getTypes(), condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (Operation *op : ops)
    op->moveBefore(branch.thenBlock(), branch.thenBlock()->end());
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, results);
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, otherwise.empty()
                              ? createPoison(b, results.getTypes())
                              : Tuple(otherwise));
  branches[branch.thenBlock()] = branches[branch.elseBlock()] = Agreement::None;
  return branch;
}

/// Moves `child`, which is or holds `op`, in front of `branch`.
Operation *Converger::hoistFromIf(scf::IfOp branch, Operation *child,
                                  Operation *op) {
  Block *block = child->getBlock();
  ValueBuilder b(kernel, branch);
  Value present = block == branch.thenBlock() ? branch.getCondition()
                                              : b.invert(branch.getCondition());
  auto isLater = [&](OpOperand &use) {
    Operation *user = block->findAncestorOpInBlock(*use.getOwner());
    return user && !user->isBeforeInBlock(child);
  };
  Tuple live;
  for (Operation &earlier :
       llvm::make_range(block->begin(), child->getIterator()))
    for (Value result : earlier.getResults())
      if (llvm::any_of(result.getUses(), isLater))
        live.push_back(result);
  if (child != &block->front()) {
    scf::IfOp first =
        wrap(b, present, block->begin(), child->getIterator(), live, {});
    for (auto [inner, outer] : llvm::zip(live, first.getResults()))
      inner.replaceUsesWithIf(outer, isLater);
  }
  child->moveBefore(branch);

  b.setInsertionPoint(child);
  if (child == op)
    return maskCollective(b, op, present);
  for (Region &region : child->getRegions())
    for (Block &inner : region)
      branches[&inner] = Agreement::None;
  if (auto loop = dyn_cast<scf::ForOp>(child)) {
    for (auto [number, idle] : llvm::enumerate(ArrayRef{0, 0, 1}))
      loop->setOperand(number,
                       b.select(present, loop->getOperand(number),
                                b.constant(loop.getStep().getType(), idle)));
    return op;
  }
  // The absent lanes take the other side, in which they then do nothing.
  auto inner = cast<scf::IfOp>(child);
  bool isInThen = inner.getThenRegion().isAncestor(op->getParentRegion());
  inner.getConditionMutable().set(
      b.select(present, inner.getCondition(), b.boolean(!isInThen)));
  if (Block *other = isInThen ? inner.elseBlock() : inner.thenBlock()) {
    Operation *yield = other->getTerminator();
    b.setInsertionPointToStart(other);
    yield->setOperands(wrap(b, present, other->begin(), yield->getIterator(),
                            Tuple(yield->getOperands()), {})
                           .getResults());
  }
  return op;
}

void Converger::openLoop(scf::ForOp loop, bool workgroup) {
  ValueBuilder b(kernel, loop);
  Value lower = loop.getLowerBound(), step = loop.getStep();
  Value zero = b.constant(step.getType(), 0);
  Value runs =
      b.compare(loop.getUnsignedCmp() ? Predicate::ult : Predicate::slt, lower,
                loop.getUpperBound());
  Value last = b.make<SubIOp>(b.make<SubIOp>(loop.getUpperBound(), lower), 1);
  Value trips =
      b.select(runs, b.make<AddIOp>(b.make<DivUIOp>(last, step), 1), zero);
  auto longest = ReduceOp::create(
      b, AllReduceOperationAttr::get(b.getContext(), Kind::MAXUI), trips,
      nullptr, workgroup, /*partial=*/!workgroup);
  loop.setLowerBound(zero);
  loop.setUpperBound(longest.getResult(0));
  loop.setStep(b.constant(step.getType(), 1));
  loop.setUnsignedCmp(true);

  Block *body = loop.getBody();
  Operation *yield = body->getTerminator();
  Block::iterator begin = body->begin();
  Value round = loop.getInductionVar();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(round.getUses()));
  b.setInsertionPointToStart(body);
  Value index = b.make<AddIOp>(b.make<MulIOp>(round, step), lower);
  for (OpOperand *use : uses)
    use->set(index);
  Value isLive = b.compare(Predicate::ult, round, trips);
  yield->setOperands(wrap(b, isLive, begin, yield->getIterator(),
                          Tuple(yield->getOperands()), loop.getRegionIterArgs())
                         .getResults());
  branches[body] = workgroup ? Agreement::Workgroup : Agreement::Subgroup;
}

LogicalResult Converger::converge(Operation *op) {
  bool workgroup = cast<CrossLaneOpInterface>(op).getWorkgroup();
  Agreement needed = workgroup ? Agreement::Workgroup : Agreement::Subgroup;
  while (true) {
    // The outermost divergent block, as the op in it that leads to `op`.
    Operation *child = nullptr, *obstacle = nullptr;
    for (Operation *inner = op; inner != kernel.getOp();
         inner = inner->getParentOp()) {
      if (inner != op && !isa<scf::IfOp, scf::ForOp>(inner))
        obstacle = obstacle ? obstacle : inner;
      if (branches.lookup(inner->getBlock()) > needed)
        child = inner;
    }
    if (!child)
      return success();
    Operation *parent = child->getParentOp();
    if (!child->getBlock()->isEntryBlock())
      obstacle = parent;
    if (obstacle && parent->isAncestor(obstacle)) {
      // Whole clusters that are absent disturb no shuffle of the others.
      if (!cast<CrossLaneOpInterface>(op).getPartial())
        return success();
      return mlir::emitError(op->getLoc())
             << "all lanes of the " << (workgroup ? "workgroup" : "subgroup")
             << " must run this op on " << kernel.getTarget().getName()
             << ", and they cannot be brought together in a '"
             << obstacle->getName()
             << "' that they may leave apart; use scf.if and scf.for";
    }
    if (auto loop = dyn_cast<scf::ForOp>(parent))
      openLoop(loop, workgroup);
    else
      op = hoistFromIf(cast<scf::IfOp>(parent), child, op);
  }
}

LogicalResult lane::convergeOps(const Kernel &kernel) {
  Converger converger(kernel);
  for (Operation *op : kernel.collect<CrossLaneOpInterface>())
    if (needsConvergence(op, kernel.getTarget()) &&
        failed(converger.converge(op)))
      return failure();
  return success();
}
