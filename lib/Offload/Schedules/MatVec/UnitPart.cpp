//===- UnitPart.cpp - Several vectors on the matrix unit ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/UnitPart.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

UnitPart::UnitPart(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
                   Expression firstRow)
    : MatVecPart(b, fusion, plan, firstRow),
      factors(Factors::findAll(fusion, packet.axis)),
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the plan needs it.
      unit(*Fragments::find(b.target, factors.front().vector.getType())),
      count(fusion.getSize(vectors).getStatic()),
      subgroups(plan.threads / wave), end(length / unit.parts),
      subgroup(thread / wave), sharers(std::gcd(unit.parts, plan.steps)) {}

void UnitPart::takeRows(Expression first, unsigned number) {
  for (unsigned tile = 0; tile < number; tile += Fragments::kRows)
    for (unsigned own : unit.rows)
      ownRows.emplace_back(root, rows,
                           placeRow(unit.getRow(b) + first + tile + own));
}

Tuple UnitPart::placeStep(Expression step) {
  return placePacket(step * unit.parts + unit.getPart(b));
}

void UnitPart::start(Trip &trip, Expression first) {
  for (unsigned step : llvm::seq(plan.steps)) {
    Expression own = first + step;
    bool isSure = end % plan.steps == 0 || step < end % plan.steps;
    trip.conditions.push_back(isSure ? b.truth(true) : own < end);
    trip.places.push_back(
        placeStep(isSure ? own : own.apply<arith::MinUIOp>(end - 1)));
    for (Point &row : ownRows)
      addColumns(trip.ofRows, row, trip.places.back());
  }
  for (unsigned step = 0; step < plan.steps; step += sharers) {
    Expression own = unit.getPart(b) % sharers + first + step;
    if (end % plan.steps != 0)
      own = own.apply<arith::MinUIOp>(end - 1);
    Tuple place = placePacket(own * unit.parts);
    if (field != kNoAxis)
      place[field] = b.index(0);
    for (Point &row : ownRows)
      trip.ofScales.emplace_back(row, fusion.reduced, place, packet);
  }
}

SmallVector<Point *> UnitPart::listFields(std::deque<Point> &points,
                                          size_t number) const {
  return llvm::map_to_vector(llvm::seq(fields), [&](unsigned own) {
    return &points[number * fields + own];
  });
}

bool UnitPart::addsSums() const {
  return llvm::any_of(factors, [&](const Factors &own) {
    return own.codes &&
           (own.codes->hasOffset() || own.codes->getBase(b, unit.element) != 0);
  });
}

UnitPart::Operand UnitPart::prepare(std::deque<Point> &points, size_t number) {
  SmallVector<Point *> line = listFields(points, number);
  const Factors &any = factors.front();
  if (!any.codes)
    return {packPairs(b, listElements(line, any.vector)), {}};
  Tuple pairs = any.codes->orderPairs(line, any.vector);
  return {pairs, addsSums() ? unit.sum(b, pairs) : Tuple()};
}

Tuple UnitPart::startTotals() {
  return Tuple(sums.size() * ownRows.size() * countVectorTiles() *
                   unit.results.size(),
               unit.createZeros(b).front());
}

std::array<Expression, 2> UnitPart::shareFactors(const Codes &codes, Trip &trip,
                                                 unsigned step, size_t row) {
  std::array<Expression, 2> both =
      codes.findFactors(trip.ofScales[step / sharers * ownRows.size() + row],
                        codes.getBase(b, unit.element));
  if (sharers > 1 && codes.hasGroups())
    for (Expression &factor : both)
      factor = b.of(unit.takeFromPart(b, factor, step % sharers));
  return both;
}

/// One step of one sum, for the rows of one multiply. Bare codes have sums of
/// their own, which are then scaled.
void UnitPart::addTile(const Factors &own, Trip &trip, unsigned step,
                       size_t tile, ArrayRef<Operand> operands,
                       MutableArrayRef<Value> totals) {
  SmallVector<Tuple> words;
  SmallVector<std::array<Expression, 2>> scales;
  for (size_t row :
       llvm::seq(tile * unit.rows.size(), (tile + 1) * unit.rows.size())) {
    SmallVector<Point *> line =
        listFields(trip.ofRows, step * ownRows.size() + row);
    words.push_back(own.codes ? own.codes->unpackPairs(line, unit.element)
                              : packPairs(b, listElements(line, own.weight)));
    if (own.codes)
      scales.push_back(shareFactors(*own.codes, trip, step, row));
  }
  size_t width = unit.results.size(), size = unit.rows.size() * width;
  for (auto [place, operand] : llvm::enumerate(operands)) {
    MutableArrayRef<Value> olds = totals.slice(place * size, size);
    Tuple news = unit.multiply(b, words, operand.pairs,
                               own.codes ? unit.createZeros(b) : Tuple(olds));
    for (auto [number, old, sum] : llvm::enumerate(olds, news)) {
      if (!own.codes) {
        old = sum;
        continue;
      }
      auto [ofCodes, ofVector] = scales[number / width];
      if (addsSums())
        old = ofVector.fma(operand.sums[number % width], old);
      old = ofCodes.fma(sum, old);
    }
  }
}

Tuple UnitPart::add(Trip &trip, function_ref<Operand(size_t)> get,
                    Tuple totals) {
  size_t tiles = ownRows.size() / unit.rows.size(),
         size = totals.size() / factors.size() / tiles;
  for (unsigned step : llvm::seq(plan.steps)) {
    auto operands = llvm::map_to_vector<4>(
        llvm::seq(step * countVectorTiles(), (step + 1) * countVectorTiles()),
        get);
    Tuple olds = totals;
    for (auto [number, own] : llvm::enumerate(factors))
      for (size_t tile : llvm::seq(tiles))
        addTile(own, trip, step, tile, operands,
                MutableArrayRef(totals).slice((number * tiles + tile) * size,
                                              size));
    for (auto [old, total] : llvm::zip_equal(olds, totals))
      total = b.of(old).unless(b.of(trip.conditions[step]), total);
  }
  return totals;
}

void UnitPart::forEachTotal(
    ArrayRef<Value> totals,
    function_ref<void(Value, int64_t, Expression, Expression)> use) {
  Expression firstVector = unit.getResult(b), row = unit.getRow(b);
  for (int64_t sum = 0; !totals.empty(); ++sum)
    for (size_t tile : llvm::seq(ownRows.size() / unit.rows.size()))
      for (unsigned first = 0; first < count; first += unit.vectors)
        for (unsigned down : unit.rows)
          for (unsigned across : unit.results) {
            Expression vector = firstVector + first + across;
            Value total = totals.consume_front();
            b.when(first + unit.vectors <= count ? b.truth(true)
                                                 : vector < count,
                   [&] {
                     use(total, sum, vector,
                         row + (tile * Fragments::kRows + down));
                   });
          }
}

void UnitPart::finish(Point &point, unsigned shares,
                      function_ref<Value(int64_t, unsigned)> load) {
  auto totals = llvm::map_to_vector<2>(llvm::seq(sums.size()), [&](size_t sum) {
    Expression total = b.of(load(int64_t(sum), 0));
    for (unsigned share : llvm::seq(1U, shares))
      total = total + load(int64_t(sum), share);
    return total;
  });
  for (auto [total, sum, own] : llvm::zip_equal(totals, sums, factors)) {
    // Sums of bare codes would turn an infinity into a NaN, or overflow early.
    // Such a sum is taken again, term by term.
    auto getResult = [&, sum = sum, total = total](bool isKnown) {
      Point inner(point, fusion.kept, point.place);
      if (isKnown)
        inner.finish(*sum, total, /*startsAtZero=*/true);
      return Tuple{inner.get(sum->getResult())};
    };
    point.bind(sum->getResult(),
               b.choose(
                   own.codes ? total.abs() < INFINITY : b.truth(true),
                   [&] { return getResult(true); },
                   [&] { return getResult(false); })[0]);
  }
  for (const Access &output : fusion.outputs)
    point.store(output);
}
