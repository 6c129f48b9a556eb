//===- Terms.cpp - The terms of one step over scores ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Scores/Terms.h"

#include "Dialect/TileElements.h"
#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Reductions.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Terms::Terms(KernelBuilder &b, const ScoresPlan &plan)
    : b(b), plan(plan), fusion(plan.fusion), sums(plan.sums),
      formula(b, fusion, sums.terms, plan.getScores()) {
  findShared();
}

/// Whether it needs only the first score, and so is computed while the others
/// are still being multiplied.
bool Terms::isEarly(Value value) const {
  SetVector<Value> slice = fusion.getSlice(value);
  return plan.overlaps && sums.scores.size() > 1 &&
         llvm::none_of(llvm::drop_begin(sums.scores), [&](const auto &score) {
           return slice.contains(score.reduction->getResult());
         });
}

/// The last costly values that several terms need, as both gradients need the
/// softmax, and the last that are early.
void Terms::findShared() {
  DenseMap<Value, unsigned> counts;
  for (Value term : sums.terms)
    for (Value value : fusion.getSlice(term))
      ++counts[value];
  auto isCostly = [&](Value value) {
    return isa<math::MathDialect>(value.getDefiningOp()->getDialect()) &&
           contains(fusion.getAxes(value), plan.getScores().getAxes());
  };
  auto isLast = [&](Value value, Operation *user) {
    Value next = user->getNumResults() == 1 ? user->getResult(0) : Value();
    return counts.contains(next) &&
           (counts.lookup(next) < counts.lookup(value) ||
            (isEarly(value) && !isEarly(next)));
  };
  for (Operation &op : *fusion.body)
    for (Value value : op.getResults())
      if (counts.contains(value) && isa<FloatType>(value.getType()) &&
          widenFloat(value.getType()).isF32() &&
          llvm::any_of(fusion.getSlice(value), isCostly) &&
          llvm::any_of(value.getUsers(),
                       [&](Operation *user) { return isLast(value, user); }))
        (isEarly(value) ? early : late).push_back(value);
}

void Terms::start(Point &outer, const Band &own) {
  Tiling tiling = {{plan.row, sums.across}, {plan.rows, 1}};
  band = own;
  ofRows = {};
  for (Value value : fusion.getSlice(sums.terms))
    if (fusion.findInput(value) && value.getType().isF32() &&
        (fusion.getAxes(value) & tiling.getAxes()) == getAxes(plan.row))
      ofRows.add(value,
                 TileFormula(fusion, value, tiling, fitsAccumulator)
                     .compute(outer, value,
                              splat(b, tiling, b.getF32FloatAttr(0)), nullptr));
}

/// Saves two instructions of each of the hardware's exponentials in a map. An
/// exact scale shares a multiply-add with the sum or the difference after it.
/// So does the change of base, with a second difference.
static void shortenPowers(Region &map) {
  constexpr double kBase = llvm::numbers::log2e;
  for (auto power : llvm::to_vector(map.getOps<math::ExpOp>())) {
    auto last = power.getOperand().getDefiningOp<arith::SubFOp>();
    if (!last || !power.getType().isF32() ||
        !bitEnumContainsAll(power.getFastmath(), arith::FastMathFlags::afn))
      continue;
    CodeBuilder b(power.getLoc(), power);
    power.replaceAllUsesWith(Value(math::Exp2Op::create(
        b,
        last.getLhs().getDefiningOp<arith::SubFOp>()
            ? b.of(last.getLhs()).fma(kBase, b.of(last.getRhs()) * -kBase)
            : b.of(last) * kBase,
        arith::FastMathFlags::afn)));
    power.erase();
  }
  for (Operation &op : llvm::make_early_inc_range(map.front()))
    if (arith::MulFOp scaling = isa<arith::AddFOp, arith::SubFOp>(op)
                                    ? findExactScaling(op.getOperand(0))
                                    : nullptr) {
      CodeBuilder b(op.getLoc(), &op);
      Expression rest = b.of(op.getOperand(1));
      op.getResult(0).replaceAllUsesWith(
          b.of(scaling.getLhs())
              .fma(scaling.getRhs(), isa<arith::SubFOp>(op)
                                         ? rest.apply<arith::NegFOp>()
                                         : rest));
      op.erase();
    }
}

/// `known` ends with the inputs that span the tile.
Value Terms::computeOne(Point &outer, const Known &known, Way way, Value value,
                        TileFormula::Finisher finish) const {
  const std::optional<Mask> &mask = plan.mask;
  auto bind = [&](Point &point, ArrayRef<Expression> elements) {
    for (auto [own, element] : llvm::zip(known.values, elements)) {
      if (const Reduction *score = fusion.findReduction(own.getDefiningOp()))
        point.finish(*score, element, /*startsAtZero=*/true);
      else
        point.bind(own, element);
    }
    if (!mask || way == HidesAsWritten)
      return;
    // With one bound for all rows, each diagonal shares its comparison.
    Expression sees = b.truth(true), column(b, elements.back());
    if (way == HidesByBounds)
      for (auto [bound, edge] :
           band.findEdges(outer, plan.getScores(), b.index(0))) {
        Expression own = bound.slides ? column - elements.end()[-2] : column;
        sees = !(bound.sign > 0 ? own > edge : own < edge) & sees;
      }
    point.bind(mask->condition, mask->isVisibleIf ? sees : !sees);
    if (way == IsWhole && !llvm::is_contained(known.values, mask->masked) &&
        fusion.getSlice(value).contains(mask->masked))
      point.bind(mask->masked, point.get(mask->visible));
  };
  Value tile =
      formula.formula.compute(outer, value, known.tiles, bind, finish,
                              way == IsWhole ? getAxes(sums.across) : 0);
  shortenPowers(tile.getDefiningOp()->getRegion(0));
  return tile;
}

/// In the type of its accumulator, and neutral past the end.
Value Terms::toTerm(Point &outer, Way way, size_t number, Value value,
                    Expression column) const {
  const Size &length = fusion.sizes[sums.across];
  if (sums.products.empty())
    value = value.getType().isInteger(1) ? b.of(value).toI32()
                                         : convertTo(b, value, b.getF32Type());
  if (way == IsWhole || length.isMultipleOf(plan.step))
    return value;
  Expression none =
      sums.totals.empty()
          ? b.of(value).of(0)
          : b.of(getIdentity(b, sums.totals[number]->kind, value.getType()));
  return none.unless(column < b.getSize(length) - outer.place[sums.across],
                     value);
}

/// Gives a tile of each of `values`, or else of each term after computing them.
/// Only a step at the end, or at the edge of the mask, pays for those.
Tuple Terms::computeEach(Point &outer, const Known &known, ValueRange lines,
                         ValueRange values, bool addsTerms) const {
  const Size &length = fusion.sizes[sums.across];
  Expression isCut =
      length.isMultipleOf(plan.step)
          ? b.truth(false)
          : b.getSize(length) - outer.place[sums.across] < plan.step;
  if (plan.mask)
    isCut = isCut | band.cuts(outer, plan.getScores());
  Tuple inputs = formula.load(outer, {});
  auto computeAll = [&](Way way) {
    Known own = known;
    for (auto [line, tile] : llvm::zip_equal(plan.lines, lines))
      own.add(
          line.element,
          TileToAccOp::create(b, plan.getLine().getType(b.getF32Type()), tile));
    auto map = [&](Value value, TileFormula::Finisher finish) {
      Known all = own;
      all.tiles.append(inputs);
      return computeOne(outer, all, way, value, finish);
    };
    for (Value value : values)
      own.add(value, map(value, nullptr));
    if (!addsTerms)
      return Tuple(ArrayRef(own.tiles).take_back(values.size()));
    return llvm::map_to_vector<2>(llvm::seq(sums.terms.size()), [&](size_t n) {
      return map(sums.terms[n], [&](Value value, Expression, Expression at) {
        return toTerm(outer, way, n, value, at);
      });
    });
  };
  auto computeCut = [&] {
    return b.choose(
        plan.mask ? band.isExact : b.truth(false),
        [&] { return computeAll(HidesByBounds); },
        [&] { return computeAll(HidesAsWritten); });
  };
  return b.choose(isCut, computeCut, [&] { return computeAll(IsWhole); });
}

Tuple Terms::compute(Point &outer, ValueRange scores, ValueRange lines) const {
  Known known = ofRows;
  for (auto [number, score, tile] : llvm::enumerate(sums.scores, scores)) {
    bool leads = number == 0 && !early.empty();
    known.add(score.reduction->getResult(),
              MmaWaitOp::create(b, tile, leads ? scores.size() - 1 : 0));
    if (!leads)
      continue;
    Tuple tiles = computeEach(outer, known, lines, early, /*addsTerms=*/false);
    known.values.append(early);
    known.tiles.append(tiles);
  }
  return computeEach(outer, known, lines, late, /*addsTerms=*/true);
}
