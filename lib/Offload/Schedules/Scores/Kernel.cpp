//===- Kernel.cpp - The kernel of a sum over scores -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For attention, the gradients of K and V are one such kernel, and that of Q
// another. Each workgroup owns its rows of the results, so nothing is added in
// memory, and the results repeat bit for bit.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Kernel.h"
#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Reductions.h"
#include "Offload/Schedules/Scores/Plan.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class ScoresKernel : ScoresPlan {
public:
  ScoresKernel(KernelBuilder &b, const ScoresPlan &plan)
      : ScoresPlan(plan), b(b) {}

  void launch();

private:
  Tuple findShared() const;
  Value createRing(ArrayRef<TileOperand> operands, int64_t count);
  Value startStream(Value ring, ArrayRef<TileOperand> operands, Value count,
                    function_ref<Tuple(Expression)> place);
  Tuple wait(Point &outer, Value stream, ArrayRef<TileOperand> operands);
  Value toTerm(size_t number, Value value);
  Tuple computeTerms(Point &outer, ValueRange scores);
  Tuple addTerms(ValueRange terms, ValueRange tiles, Tuple olds);
  void run(Point &outer);

  KernelBuilder &b;
  Value rings[2];
  std::unique_ptr<TileResults> formula;
  std::unique_ptr<Epilogue> epilogue;
  Band band;
};
} // namespace

/// The last costly values that several terms need, as both gradients need the
/// softmax. Each gets a tile of its own.
Tuple ScoresKernel::findShared() const {
  DenseMap<Value, unsigned> counts;
  for (Value term : sums.terms)
    for (Value value : fusion.getSlice(term))
      ++counts[value];
  auto isCostly = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return op->getName().getDialectNamespace() == "math" &&
           contains(fusion.getAxes(value), getScores().getAxes());
  };
  Tuple shared;
  for (Operation &op : *fusion.body)
    for (Value value : op.getResults())
      if (counts.lookup(value) > 1 && isa<FloatType>(value.getType()) &&
          widenFloat(value.getType()).isF32() &&
          llvm::any_of(fusion.getSlice(value), isCostly) &&
          llvm::any_of(value.getUsers(), [&](Operation *user) {
            return user->getNumResults() == 1 &&
                   counts.lookup(user->getResult(0)) == 1;
          }))
        shared.push_back(value);
  return shared;
}

Value ScoresKernel::createRing(ArrayRef<TileOperand> operands, int64_t count) {
  Tuple descriptors;
  for (const TileOperand &operand : operands)
    descriptors.append(operand.describe(b));
  return descriptors.empty() ? Value()
                             : RingOp::create(b, b.index(count), descriptors);
}

Value ScoresKernel::startStream(Value ring, ArrayRef<TileOperand> operands,
                                Value count,
                                function_ref<Tuple(Expression)> place) {
  return !ring ? Value() : createStream(b, ring, count, [&](Expression number) {
    Tuple at = place(number), indices;
    for (const TileOperand &operand : operands)
      indices.append(operand.locate(b, at));
    return indices;
  });
}

Tuple ScoresKernel::wait(Point &outer, Value stream,
                         ArrayRef<TileOperand> operands) {
  ValueRange tiles;
  if (stream)
    tiles = RingWaitOp::create(b, stream).getTiles();
  return llvm::map_to_vector<2>(operands, [&](const TileOperand &operand) {
    return operand.get(outer, tiles);
  });
}

/// In the type of its accumulator.
Value ScoresKernel::toTerm(size_t number, Value value) {
  if (!sums.products.empty())
    return value;
  return sums.totals[number]->term.getType().isInteger(1)
             ? b.of(value).toI32()
             : convertTo(b, value, b.getF32Type());
}

/// Only a tile at the last step, or at the edge of the mask, pays for those.
Tuple ScoresKernel::computeTerms(Point &outer, ValueRange scores) {
  const Size &length = fusion.sizes[sums.across];
  Expression left = b.getSize(length) - outer.place[sums.across],
             isCut = length.isMultipleOf(step) ? b.truth(false) : left < step;
  if (mask)
    isCut = isCut | band.cuts(outer, getScores());
  Tuple inputs = formula->load(outer, {}), shared = findShared();
  auto compute = [&](bool isWhole) {
    Tuple given = scores, terms;
    auto bind = [&](Point &point, ArrayRef<Expression> elements) {
      for (auto [score, element] : llvm::zip(sums.scores, elements))
        point.finish(*score.reduction, element, /*startsAtZero=*/true);
      for (auto [value, element] : llvm::zip(
               shared,
               elements.take_front(given.size()).drop_front(scores.size())))
        point.bind(value, element);
      if (mask && isWhole)
        point.bind(mask->masked, point.get(mask->visible));
    };
    auto map = [&](Value value, TileFormula::Finisher finish) {
      return formula->formula.compute(
          outer, value, llvm::to_vector(llvm::concat<Value>(given, inputs)),
          bind, finish, isWhole ? getAxes(sums.across) : 0);
    };
    for (Value value : shared)
      given.push_back(map(value, nullptr));
    for (size_t number : llvm::seq(sums.terms.size()))
      terms.push_back(
          map(sums.terms[number],
              [&](Value value, Expression, Expression at) -> Value {
                value = toTerm(number, value);
                if (isWhole || length.isMultipleOf(step))
                  return value;
                Expression none =
                    sums.totals.empty()
                        ? b.of(value).of(0)
                        : b.of(getIdentity(b, sums.totals[number]->kind,
                                           value.getType()));
                return none.unless(at < left, value);
              }));
    return terms;
  };
  return b.choose(
      isCut, [&] { return compute(false); }, [&] { return compute(true); });
}

Tuple ScoresKernel::addTerms(ValueRange terms, ValueRange tiles, Tuple olds) {
  for (auto [total, term, old] : llvm::zip(sums.totals, terms, olds)) {
    Kind kind = total->kind;
    Value own = AccReduceOp::create(b, old.getType(), kind, term, MatrixDim::N);
    old = mapElements(b, {{row, sums.across}, {rows, 1}}, {old, own},
                      [&](auto x) { return combine(b, kind, x[0], x[1]); });
  }
  if (sums.products.empty())
    return olds;
  Tuple factors = llvm::map_to_vector<2>(
      terms, [&](Value term) { return toTile(b, term); });
  for (auto [factor, source, old] : llvm::zip_equal(factors, sources, olds))
    old = multiply(b, factor, tiles[source], old,
                   /*transposes=*/source < sums.scores.size());
  for (Value &old : olds)
    old = MmaWaitOp::create(b, old, 0);
  return olds;
}

void ScoresKernel::run(Point &outer) {
  Expression start = b.index(0), end = b.getSize(fusion.sizes[sums.across]);
  if (mask) {
    band = Band(outer, *mask, row, sums.across);
    std::tie(start, end) = band.findKeys(outer, getScores());
  }
  start = b.of(start) / step * step;
  Expression steps =
      divideUp(b.of((end - start).apply<arith::MaxSIOp>(0)), step);
  Tuple place = outer.place;
  Value ofKept = startStream(rings[0], kept, b.index(1),
                             [&](Expression) { return place; }),
        ofStreamed =
            startStream(rings[1], streamed, steps, [&](Expression number) {
              Tuple at = place;
              at[sums.across] = number * step + start;
              return at;
            });
  Tuple firsts = wait(outer, ofKept, kept), totals;
  for (size_t number : llvm::seq(sums.terms.size())) {
    Type type = sums.terms[number].getType().isInteger(1) ? Type(b.getI32Type())
                                                          : b.getF32Type();
    totals.push_back(
        sums.totals.empty()
            ? splat(b, getTiling(row, column), b.getF32FloatAttr(0))
            : AccSplatOp::create(
                  b, AccType::get(b.getContext(), {rows, 1}, type),
                  getIdentity(b, sums.totals[number]->kind, type),
                  ValueRange()));
  }
  totals = b.iterate(
      b.index(0), steps, b.index(1), totals,
      [&](Expression number, Tuple olds) {
        outer.place[sums.across] = number * step + start;
        Tuple tiles = wait(outer, ofStreamed, streamed), scores;
        for (auto [first, second] : llvm::zip(firsts, tiles))
          scores.push_back(multiply(
              b, first, second, splat(b, getScores(), b.getF32FloatAttr(0))));
        for (Value &score : scores)
          score = MmaWaitOp::create(b, score, 0);
        return addTerms(computeTerms(outer, scores), tiles, olds);
      });
  outer.place = place;
  if (epilogue)
    return epilogue->store(
        outer, totals, [&](Point &point, ArrayRef<Expression> x) {
          for (auto [product, total] : llvm::zip(sums.products, x))
            point.finish(*product.reduction, total, /*startsAtZero=*/true);
        });
  storeRows(outer, row, totals, listOutputs(fusion),
            [&](Point &point, ArrayRef<Expression> x) {
              for (auto [reduction, total] : llvm::zip(sums.totals, x))
                point.finish(*reduction, total);
            });
}

void ScoresKernel::launch() {
  Expression blocks = divideUp(b.getSize(fusion.sizes[row]), rows);
  b.launch(
      "scores", {b.getSize(fusion.getSize(getAxes(batch))) * blocks},
      countThreads(), [&] {
        formula =
            std::make_unique<TileResults>(b, fusion, sums.terms, getScores());
        if (column != kNoAxis)
          epilogue =
              std::make_unique<Epilogue>(b, fusion, getTiling(row, column));
        rings[0] = createRing(kept, 1);
        rings[1] = createRing(streamed, stages);
        // The blocks of a head run together, and those with the most steps
        // first.
        Expression task = b.getWorkgroup(), block = takeDigit(task, blocks);
        Tuple place(fusion.sizes.size(), b.index(0));
        place[row] = (mask && mask->bounds.front().sign > 0 ? blocks - 1 - block
                                                            : block) *
                     rows;
        for (int axis : llvm::reverse(batch))
          place[axis] = takeDigit(task, b.getSize(fusion.sizes[axis]));
        Point root(b, fusion), outer(root, getAxes(batch), place);
        outer.place = place;
        run(outer);
      });
}

void offload::launchScores(KernelBuilder &b, const ScoresPlan &plan) {
  ScoresKernel(b, plan).launch();
}
