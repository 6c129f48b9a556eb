//===- Formula.cpp - Joins the bodies of a group's ops --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Formula.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Analysis/Searches.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// One result of an op that reduces.
struct Carried {
  /// Before the first step, before any, and after it.
  Value init, old, next;
  /// Where its value after the last step goes.
  Value *total;
};

class FormulaBuilder {
public:
  FormulaBuilder(Formula &formula, const Group &group, ValueRange sizes,
                 linalg::FillOp fill);

private:
  Subscripts getSubscripts(ArrayRef<int> axes) const;
  SmallVector<int32_t> findWindows(const Member &member, OpOperand &use,
                                   ArrayRef<Subscript> subscripts) const;
  Value gather(const Member &member, OpOperand &use);
  Value read(const Member &member, OpOperand &use);
  Tuple cloneBody(const Member &member, IRMapping &mapping);
  void addReductions(ArrayRef<Carried> all, Tuple over, Tuple at);
  void add(const Member &member);
  void addQuery();

  Formula &formula;
  const Group &group;
  CodeBuilder b;
  Tuple indices;
  /// The element of each tensor that a member computes.
  DenseMap<Value, Value> computed;
  SmallVector<ReadOp> reads;
};
} // namespace

Subscripts FormulaBuilder::getSubscripts(ArrayRef<int> axes) const {
  return llvm::map_to_vector<4>(axes, [&](int axis) {
    return axis == kNoAxis ? Subscript() : Subscript(indices[axis]);
  });
}

/// The dimensions of `use` along which an axis that is reduced slides past one
/// that no other input has. In a product of images, a stride makes a window
/// too.
SmallVector<int32_t>
FormulaBuilder::findWindows(const Member &member, OpOperand &use,
                            ArrayRef<Subscript> subscripts) const {
  constexpr int kFewestAxesOfImages = 4;
  linalg::GenericOp op = member.op;
  Axes shared = 0, once = 0, twice = 0;
  for (OpOperand *other : op.getDpsInputOperands())
    for (auto [loop, axis] : llvm::enumerate(member.axes))
      if (other != &use &&
          op.getMatchingIndexingMap(other).isFunctionOfDim(loop))
        shared |= getAxes(axis);
  auto sets = llvm::map_to_vector(subscripts, [&](const Subscript &subscript) {
    Axes own = 0;
    for (Value index : llvm::make_first_range(subscript.terms))
      own |= getAxes(int(llvm::find(indices, index) - indices.begin()));
    twice |= std::exchange(once, once | own) & own;
    return own;
  });
  bool isOfImages = shared != 0 &&
                    llvm::popcount(getAxes(member.axes)) >= kFewestAxesOfImages;
  SmallVector<int32_t> windows;
  for (auto [dimension, own, subscript] : llvm::enumerate(sets, subscripts)) {
    Axes taps = own & group.reduced, places = own & ~taps;
    if (own != 0 && (once & group.reduced) && llvm::popcount(taps) <= 1 &&
        llvm::popcount(places) <= 1 && !(places & shared) && !(own & twice) &&
        ((taps && places) || (isOfImages && subscript.terms[0].second > 1)))
      windows.push_back(int32_t(dimension));
  }
  return windows;
}

Value FormulaBuilder::gather(const Member &member, OpOperand &use) {
  AffineMap map = linalg::GenericOp(member.op).getMatchingIndexingMap(&use);
  if (std::optional<Subscripts> linear =
          expandRising(map, getSubscripts(member.axes));
      linear && linalg::GenericOp(member.op).getNumReductionLoops() != 0) {
    auto op = createRead(b, use.get(), *linear).getDefiningOp<ReadOp>();
    if (SmallVector<int32_t> windows = findWindows(member, use, *linear);
        !windows.empty())
      op.setWindows(windows);
    return op;
  }
  Tuple loops;
  for (const Subscript &index : getSubscripts(member.axes))
    loops.push_back(index.build(b));
  Tuple place =
      llvm::map_to_vector<2>(map.getResults(), [&](AffineExpr expr) -> Value {
        // Upstream would allow for a negative index, and so hide the division.
        if (auto block = dyn_cast<AffineBinaryOpExpr>(expr);
            expr.getKind() == AffineExprKind::FloorDiv &&
            isa<AffineDimExpr>(block.getLHS()))
          return b.of(
                     loops[cast<AffineDimExpr>(block.getLHS()).getPosition()]) /
                 affine::expandAffineExpr(b, b.getLoc(), block.getRHS(), loops,
                                          {});
        return affine::expandAffineExpr(b, b.getLoc(), expr, loops, {});
      });
  if (isa<MemRefType>(use.get().getType()))
    return memref::LoadOp::create(b, use.get(), place);
  return tensor::ExtractOp::create(b, use.get(), place);
}

Value FormulaBuilder::read(const Member &member, OpOperand &use) {
  Value shaped = use.get();
  if (!isa<ShapedType>(shaped.getType()))
    return shaped;
  if (Value element = computed.lookup(shaped))
    return element;
  if (Value element = findSplat(shaped))
    return element;
  std::optional<SmallVector<int>> axes = member.locate(use);
  if (!axes)
    return gather(member, use);
  Spot spot = {shaped, getSubscripts(*axes)};
  for (ReadOp other : reads)
    if (other.getSource() == shaped && Spot::of(other) == spot)
      return other;
  Value element = createRead(b, shaped, spot.subscripts);
  reads.push_back(element.getDefiningOp<ReadOp>());
  return element;
}

Tuple FormulaBuilder::cloneBody(const Member &member, IRMapping &mapping) {
  linalg::GenericOp op = member.op;
  // An assertion must come before the read that it guards, so such a body is
  // kept whole.
  OpBuilder::InsertionGuard guard(b);
  ValueRange yielded = op.getBody()->getTerminator()->getOperands();
  scf::ExecuteRegionOp whole;
  if (holds(op, llvm::IsaPred<cf::AssertOp>)) {
    whole = scf::ExecuteRegionOp::create(b, yielded.getTypes());
    b.createBlock(&whole.getRegion());
  }
  SmallVector<linalg::IndexOp> queries;
  for (Operation &inner : op.getBody()->without_terminator()) {
    Operation *clone = b.clone(inner, mapping);
    if (Attribute given = clone->removeDiscardableAttr(kScheduleAttrName))
      formula.requests.emplace_back(op, given);
    clone->walk([&](linalg::IndexOp query) { queries.push_back(query); });
  }
  Tuple results = llvm::map_to_vector<2>(
      yielded, [&](Value value) { return mapping.lookupOrDefault(value); });
  if (whole) {
    scf::YieldOp::create(b, results);
    results = whole.getResults();
  }
  for (linalg::IndexOp query : queries) {
    int axis = member.axes[query.getDim()];
    CodeBuilder there(query.getLoc(), query);
    Value index = axis == kNoAxis ? there.index(0) : indices[axis];
    llvm::replace(results, Value(query), index);
    query.replaceAllUsesWith(index);
    query.erase();
  }
  return results;
}

/// Adds to `reached` the values of the block that are computed from those in
/// it.
static void addUsers(Block &block, SetVector<Value> &reached) {
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers())
      reached.insert_range(block.findAncestorOpInBlock(*user)->getResults());
}

/// A `reduce` for each value whose steps may be reordered and need no other,
/// and one `fold` for all that are left.
void FormulaBuilder::addReductions(ArrayRef<Carried> all, Tuple over,
                                   Tuple at) {
  Block &block = *formula.body;
  SmallVector<SetVector<Value>, 1> changed(all.size());
  for (auto [own, carried] : llvm::zip_equal(changed, all)) {
    own.insert(carried.old);
    addUsers(block, own);
  }
  auto isFresh = [&](Value value) {
    return llvm::none_of(changed,
                         [&](const auto &own) { return own.contains(value); });
  };
  SetVector<size_t> rest;
  for (auto [number, carried] : llvm::enumerate(all)) {
    Value term = findTerm(carried.next, carried.old);
    Operation *step = carried.next.getDefiningOp();
    std::optional<Kind> kind = findKind(step);
    if (!term || !kind || !isFresh(term)) {
      rest.insert(number);
      continue;
    }
    auto op = fuse::ReduceOp::create(b, term.getType(), *kind, term,
                                     carried.init, over, at);
    if (auto fast = dyn_cast<arith::ArithFastMathInterface>(step))
      op.setFastmathAttr(fast.getFastMathFlagsAttr());
    *carried.total = op;
  }
  size_t needed = rest.size();
  if (needed == 0)
    return;
  // Those may need the others' values on the way.
  for (size_t next = 0; next < rest.size(); ++next)
    for (auto [number, own] : llvm::enumerate(changed))
      if (own.contains(all[rest[next]].next))
        rest.insert(number);
  Tuple inits, olds, nexts;
  for (size_t number : rest) {
    inits.push_back(all[number].init);
    olds.push_back(all[number].old);
    nexts.push_back(all[number].next);
  }
  Value key = over.size() == 1
                  ? buildSearchKey(b, olds, nexts, over.front(), isFresh)
                  : Value();
  auto fold = fuse::FoldOp::create(b, ValueRange(inits).getTypes(), inits, over,
                                   at, key);
  for (size_t own : llvm::seq(needed))
    *all[rest[own]].total = fold.getResult(own);

  OpBuilder::InsertionGuard guard(b);
  Block *step = b.createBlock(&fold.getStep());
  IRMapping mapping;
  for (Value old : olds)
    mapping.map(old, step->addArgument(old.getType(), old.getLoc()));
  for (Operation &op : llvm::make_range(block.begin(), fold->getIterator()))
    if (op.getNumResults() != 0 && !isFresh(op.getResult(0)))
      b.clone(op, mapping);
  fuse::YieldOp::create(b, llvm::map_to_vector(nexts, [&](Value next) {
                          return mapping.lookupOrDefault(next);
                        }));
  eraseUnused(*step);
}

void FormulaBuilder::add(const Member &member) {
  linalg::GenericOp op = member.op;
  b.setLoc(op.getLoc());
  IRMapping mapping;
  for (OpOperand *use : op.getDpsInputOperands())
    mapping.map(op.getMatchingBlockArgument(use), read(member, *use));

  Axes all = getAxes(member.axes), missing = 0;
  SmallVector<SmallVector<int>> places;
  Tuple results(op.getNumDpsInits());
  SmallVector<Carried, 1> carried;
  for (auto [use, result] : llvm::zip_equal(op.getDpsInitsMutable(), results)) {
    Value old = read(member, use);
    places.push_back(member.locate(use).value_or(member.axes));
    if (Axes own = all & ~getAxes(places.back())) {
      missing = own;
      Value init = std::exchange(
          old, formula.body->addArgument(old.getType(), b.getLoc()));
      carried.push_back({init, old, {}, &result});
    }
    mapping.map(op.getMatchingBlockArgument(&use), old);
  }
  llvm::copy(cloneBody(member, mapping), results.begin());
  for (Carried &own : carried)
    own.next = *own.total;
  Tuple over, at;
  for (int axis : member.axes)
    if (axis != kNoAxis)
      (getAxes(axis) & missing ? over : at).push_back(indices[axis]);
  addReductions(carried, over, at);

  for (auto [use, place, element] :
       llvm::zip_equal(op.getDpsInitsMutable(), places, results)) {
    if (isa<MemRefType>(use.get().getType())) {
      createWrite(b, element, use.get(), getSubscripts(place));
      continue;
    }
    Value result = op.getTiedOpResult(&use);
    computed[result] = element;
    if (!group.stores(result))
      continue;
    createWrite(b, element, formula.results.size(), getSubscripts(place))
        .setWhole(true);
    formula.results.push_back(result);
  }
}

/// Puts `group.query` into all reductions and writes, and into the reads of the
/// query, which have an inner axis and no reduced one. It steps by whole rows.
void FormulaBuilder::addQuery() {
  constexpr int64_t kRow = 256;
  Value index = indices[group.query];
  for (Operation &op : *formula.body) {
    if (auto reduce = dyn_cast<fuse::ReduceOp>(op))
      reduce.getAtMutable().append(index);
    if (!isa<ReadOp, WriteOp>(op))
      continue;
    Subscripts all = offload::getSubscripts(&op);
    Subscript *row = isa<WriteOp>(op) && !all.empty() ? &all.back() : nullptr;
    Axes used = 0;
    for (Subscript &subscript : all)
      for (Value term : llvm::make_first_range(subscript.terms)) {
        Axes own = getAxes(int(llvm::find(indices, term) - indices.begin()));
        used |= own;
        row = own & (group.kept | group.reduced) ? row : &subscript;
      }
    if (!row || (used & group.reduced))
      continue;
    *row = *row + Subscript(index) * kRow;
    setSubscripts(&op, all);
  }
}

FormulaBuilder::FormulaBuilder(Formula &formula, const Group &group,
                               ValueRange sizes, linalg::FillOp fill)
    : formula(formula), group(group),
      b(group.getRoot().getLoc(), group.getRoot().getContext()) {
  b.setInsertionPointToEnd(formula.body.get());
  for (int axis : llvm::seq(int(group.sizes.size())))
    indices.push_back(AxisOp::create(b, b.getIndexType(),
                                     sizes.empty() ? b.index(0) : sizes[axis],
                                     bool(getAxes(axis) & group.reduced)));
  if (fill)
    computed[fill.output()] = fill.value();
  for (const Member &member : llvm::reverse(group.getMembers()))
    add(member);
  if (group.query != kNoAxis)
    addQuery();
}

Formula::Formula(const Group &group, ValueRange sizes, linalg::FillOp fill)
    : body(std::make_unique<Block>()) {
  FormulaBuilder builder(*this, group, sizes, fill);
  eraseUnused(*body);
  if (llvm::all_of(body->getArguments(),
                   [](Value old) { return old.use_empty(); }))
    body->eraseArguments(0, body->getNumArguments());
  else
    body.reset();
}

Draft::Draft(const Group &group) : formula(group, {}) {
  if (formula.body)
    fusion.emplace(*formula.body).sizes = group.sizes;
}
