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

#include "Offload/Analysis/Reductions.h"
#include "Offload/Schedules/Attention/Blocks.h"
#include "Offload/Schedules/Scores/Terms.h"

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
  Value createRing(ArrayRef<TileOperand> operands, ArrayRef<Access> extras,
                   int64_t count);
  Value startStream(Value ring, ArrayRef<TileOperand> operands,
                    ArrayRef<Access> extras, Value count,
                    function_ref<Tuple(Expression)> place);
  Tuple wait(Point &outer, Value stream, ArrayRef<TileOperand> operands);
  Tuple startScores(ValueRange firsts, ValueRange seconds);
  Tuple addTerms(ValueRange all, ValueRange tiles, Tuple olds);
  void awaitProducts(Tuple &totals);
  void run(Point &outer);

  KernelBuilder &b;
  Value rings[2];
  std::unique_ptr<Terms> terms;
  std::unique_ptr<Epilogue> epilogue;
};
} // namespace

Value ScoresKernel::createRing(ArrayRef<TileOperand> operands,
                               ArrayRef<Access> extras, int64_t count) {
  Tuple descriptors;
  for (const TileOperand &operand : operands)
    descriptors.append(operand.describe(b));
  for (const Access &line : extras)
    descriptors.push_back(describe(b, line, getLine()));
  return descriptors.empty() ? Value()
                             : RingOp::create(b, b.index(count), descriptors);
}

Value ScoresKernel::startStream(Value ring, ArrayRef<TileOperand> operands,
                                ArrayRef<Access> extras, Value count,
                                function_ref<Tuple(Expression)> place) {
  return !ring ? Value() : createStream(b, ring, count, [&](Expression number) {
    Tuple at = place(number), indices;
    for (const TileOperand &operand : operands)
      indices.append(operand.locate(b, at));
    at[row] = b.index(0);
    for (const Access &line : extras)
      indices.append(locate(b, line, getLine(), at));
    return indices;
  });
}

/// Gives the operands, and then the ring's further tiles.
Tuple ScoresKernel::wait(Point &outer, Value stream,
                         ArrayRef<TileOperand> operands) {
  ValueRange tiles;
  if (stream)
    tiles = RingWaitOp::create(b, stream).getTiles();
  Tuple all;
  for (const TileOperand &operand : operands)
    all.push_back(operand.get(outer, tiles));
  llvm::append_range(all, tiles);
  return all;
}

Tuple ScoresKernel::startScores(ValueRange firsts, ValueRange seconds) {
  Value none = splat(b, getScores(), b.getF32FloatAttr(0));
  OpBuilder::InsertionGuard guard(b);
  InTurnOp turn;
  if (overlaps) {
    turn = InTurnOp::create(b, SmallVector(firsts.size(), none.getType()));
    b.createBlock(&turn.getBody());
  }
  Tuple scores;
  for (auto [first, second] : llvm::zip(firsts, seconds))
    scores.push_back(multiply(b, first, second, none));
  if (!overlaps)
    return scores;
  YieldOp::create(b, scores);
  return turn.getResults();
}

Tuple ScoresKernel::addTerms(ValueRange all, ValueRange tiles, Tuple olds) {
  for (auto [total, term, old] : llvm::zip(sums.totals, all, olds)) {
    Kind kind = total->kind;
    Value own = AccReduceOp::create(b, old.getType(), kind, term, MatrixDim::N);
    old = mapElements(b, {{row, sums.across}, {rows, 1}}, {old, own},
                      [&](auto x) { return combine(b, kind, x[0], x[1]); });
  }
  if (sums.products.empty())
    return olds;
  Tuple factors =
      llvm::map_to_vector<2>(all, [&](Value term) { return toTile(b, term); });
  for (auto [factor, source, old] : llvm::zip_equal(factors, sources, olds))
    old = multiply(b, factor, tiles[source], old,
                   /*transposes=*/source < sums.scores.size());
  if (!overlaps)
    awaitProducts(olds);
  return olds;
}

void ScoresKernel::awaitProducts(Tuple &totals) {
  for (Value &total : MutableArrayRef(totals).take_front(sums.products.size()))
    total = MmaWaitOp::create(b, total, 0);
}

void ScoresKernel::run(Point &outer) {
  Expression start = b.index(0), end = b.getSize(fusion.sizes[sums.across]);
  Band band;
  if (mask) {
    band = Band(outer, *mask, row, sums.across);
    std::tie(start, end) = band.findKeys(outer, getScores());
  }
  start = b.of(start) / step * step;
  Expression steps =
      divideUp(b.of((end - start).apply<arith::MaxSIOp>(0)), step);
  Tuple place = outer.place;
  Value ofKept = startStream(rings[0], kept, {}, b.index(1),
                             [&](Expression) { return place; }),
        ofStreamed = startStream(rings[1], streamed, lines, steps,
                                 [&](Expression number) {
                                   Tuple at = place;
                                   at[sums.across] = number * step + start;
                                   return at;
                                 });
  terms->start(outer, band);
  Tuple firsts = wait(outer, ofKept, kept), totals;
  if (holdsKept)
    for (auto [first, operand] : llvm::zip_equal(firsts, kept))
      first =
          toTile(b, TileToAccOp::create(
                        b,
                        operand.getTiling().getType(
                            cast<TileType>(first.getType()).getElementType()),
                        first));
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
  totals = b.iterate(b.index(0), steps, b.index(1), totals,
                     [&](Expression number, Tuple olds) {
                       outer.place[sums.across] = number * step + start;
                       Tuple tiles = wait(outer, ofStreamed, streamed),
                             all = terms->compute(
                                 outer, startScores(firsts, tiles),
                                 ArrayRef(tiles).take_back(lines.size()));
                       return addTerms(all, tiles, olds);
                     });
  if (overlaps)
    awaitProducts(totals);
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
  Blocks all(b, b.getSize(fusion.getSize(getAxes(batch))),
             divideUp(b.getSize(fusion.sizes[row]), rows), mask,
             isAsynchronous());
  b.launch("scores", {all.countWorkgroups(1)}, countThreads(), [&] {
    terms = std::make_unique<Terms>(b, static_cast<ScoresPlan &>(*this));
    if (column != kNoAxis)
      epilogue = std::make_unique<Epilogue>(b, fusion, getTiling(row, column));
    rings[0] = createRing(kept, {}, keptStages);
    rings[1] = createRing(streamed, lines, stages);
    Point root(b, fusion);
    all.forEach([&](Expression head, Expression block) {
      Tuple place(fusion.sizes.size(), b.index(0));
      place[row] = block * rows;
      for (int axis : llvm::reverse(batch))
        place[axis] = takeDigit(head, b.getSize(fusion.sizes[axis]));
      Point outer(root, getAxes(batch), place);
      outer.place = place;
      run(outer);
    });
  });
}

void offload::launchScores(KernelBuilder &b, const ScoresPlan &plan) {
  ScoresKernel(b, plan).launch();
}
