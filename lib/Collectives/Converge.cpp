//===- Converge.cpp - Takes ops out of divergent control flow -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A barrier, or a portable shuffle, must be run by every lane. So the outermost
// divergent construct around such an op is opened up, again and again:
//
// - `if c { A; op; B }` becomes `if c { A }; op(c ? x : neutral); if c { B }`.
// - `for i in a..b { X }` becomes `for k in 0..longest { if k < trips { X } }`.
// - `while c { X }` becomes `while any(c) { if c { X } }`.
//
//===----------------------------------------------------------------------===//

#include "Collectives/Combiner.h"
#include "Collectives/Stages.h"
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

/// Values for the lanes that are absent. Numbers are zero, because upstream
/// merges `if present { if c {} }` into one branch, which a poison `c` would
/// spoil.
static Tuple createUnused(ValueBuilder &b, TypeRange types) {
  return llvm::map_to_vector<2>(types, [&](Type type) -> Value {
    TypedAttr zero = isa<MemRefType>(type) ? TypedAttr() : b.getZeroAttr(type);
    if (zero && ConstantOp::isBuildableWith(zero, type))
      return ConstantOp::create(b, zero);
    return ub::PoisonOp::create(b, type);
  });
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
  void openLoop(scf::WhileOp loop, bool workgroup, Value present);
  void splitSwitch(scf::IndexSwitchOp choice);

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
                              ? createUnused(b, results.getTypes())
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
  if (auto loop = dyn_cast<scf::WhileOp>(child)) {
    openLoop(loop, cast<CrossLaneOpInterface>(op).getWorkgroup(), present);
    return op;
  }
  for (Region &region : child->getRegions())
    for (Block &inner : region)
      branches[&inner] = Agreement::None;
  if (auto loop = dyn_cast<scf::ForOp>(child)) {
    for (auto [number, idle] : llvm::enumerate(std::array{0, 0, 1}))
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

/// A lane that has left, or is not `present`, goes round with the others, and
/// carries its results.
void Converger::openLoop(scf::WhileOp loop, bool workgroup, Value present) {
  ValueBuilder b(kernel, loop);
  Tuple first(loop.getInits()), none = createUnused(b, loop.getResultTypes());
  none.push_back(present ? present : b.boolean(true));
  first.append(none);
  auto wider = scf::WhileOp::create(b, ValueRange(none).getTypes(), first);
  wider.getBefore().takeBody(loop.getBefore());
  wider.getAfter().takeBody(loop.getAfter());
  loop->replaceAllUsesWith(wider.getResults().drop_back());
  loop.erase();

  // Gives the operands of the block's terminator, from where it runs only if
  // `isLive`.
  auto guard = [&](Block *block, Value isLive,
                   function_ref<Tuple()> otherwise) {
    Operation *last = block->getTerminator();
    Block::iterator begin = block->begin();
    b.setInsertionPointToStart(block);
    Tuple results = wrap(b, isLive, begin, last->getIterator(),
                         Tuple(last->getOperands()), otherwise())
                        .getResults();
    branches[block] = workgroup ? Agreement::Workgroup : Agreement::Subgroup;
    b.setInsertionPoint(last);
    return results;
  };

  Block *before = wider.getBeforeBody(), *after = wider.getAfterBody();
  Tuple kept;
  for (Value value : none)
    kept.push_back(before->addArgument(value.getType(), b.getLoc()));
  Value isLive = kept.pop_back_val();
  Tuple passed = guard(before, isLive, [&] {
    kept.insert(kept.begin(), b.boolean(false));
    return kept;
  });
  passed.push_back(passed.front());
  passed.front() =
      ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(Kind::OR),
                       passed.back(), nullptr, workgroup,
                       /*partial=*/!workgroup)
          .getResult(0);
  before->getTerminator()->setOperands(passed);

  Tuple next = guard(after, after->addArgument(b.getI1Type(), b.getLoc()),
                     [] { return Tuple(); });
  llvm::append_range(next, after->getArguments());
  after->getTerminator()->setOperands(next);
}

/// Rewrites `choice` as a chain of `scf.if`.
void Converger::splitSwitch(scf::IndexSwitchOp choice) {
  ValueBuilder b(kernel, choice);
  Agreement agreement = branches.lookup(&choice.getDefaultBlock());
  Region rest;
  rest.takeBody(choice.getDefaultRegion());
  for (unsigned number : llvm::reverse(llvm::seq(choice.getNumCases()))) {
    auto *block = new Block();
    b.setInsertionPointToEnd(block);
    auto branch = scf::IfOp::create(
        b, choice.getResultTypes(),
        b.compare(Predicate::eq, choice.getArg(), choice.getCases()[number]),
        /*addThenBlock=*/false, /*addElseBlock=*/false);
    scf::YieldOp::create(b, branch.getResults());
    branch.getThenRegion().takeBody(choice.getCaseRegions()[number]);
    branch.getElseRegion().takeBody(rest);
    rest.push_back(block);
    branches[block] = agreement;
  }
  Operation *yield = rest.front().getTerminator();
  choice->getBlock()->getOperations().splice(
      choice->getIterator(), rest.front().getOperations(), rest.front().begin(),
      yield->getIterator());
  choice.replaceAllUsesWith(yield->getOperands());
  branches.erase(&rest.front());
  choice.erase();
}

LogicalResult Converger::converge(Operation *op) {
  bool workgroup = cast<CrossLaneOpInterface>(op).getWorkgroup();
  Agreement needed = workgroup ? Agreement::Workgroup : Agreement::Subgroup;
  while (true) {
    // The outermost divergent block, as the op in it that leads to `op`.
    Operation *child = nullptr, *obstacle = nullptr;
    for (Operation *inner = op; inner != kernel.getOp();
         inner = inner->getParentOp()) {
      if (inner != op && !isa<scf::IfOp, scf::ForOp, scf::WhileOp>(inner))
        obstacle = obstacle ? obstacle : inner;
      if (branches.lookup(inner->getBlock()) > needed)
        child = inner;
    }
    if (!child)
      return success();
    Operation *parent = child->getParentOp();
    if (auto choice = dyn_cast_if_present<scf::IndexSwitchOp>(obstacle)) {
      splitSwitch(choice);
      continue;
    }
    if (!child->getBlock()->isEntryBlock())
      obstacle = parent;
    if (obstacle && parent->isAncestor(obstacle)) {
      return mlir::emitError(op->getLoc())
             << "all lanes of the " << (workgroup ? "workgroup" : "subgroup")
             << " must run this op on " << kernel.getTarget().getName()
             << ", and they cannot be brought together in a '"
             << obstacle->getName()
             << "' that they may leave apart; use scf.if, scf.for, scf.while "
                "or scf.index_switch";
    }
    if (auto loop = dyn_cast<scf::ForOp>(parent))
      openLoop(loop, workgroup);
    else if (auto repeat = dyn_cast<scf::WhileOp>(parent))
      openLoop(repeat, workgroup, {});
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
