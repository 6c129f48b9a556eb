//===- Several.cpp - A kernel for matrices times a few vectors ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each weight is used once, so it goes from memory straight into the registers
// that the matrix unit reads. The subgroups share out the columns, and each
// computes its columns of the vectors once for all the workgroup's rows.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Reductions.h"
#include "Offload/Schedules/MatVec/Part.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class SeveralKernel : MatVecPart {
public:
  SeveralKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
                Expression workgroup, Value partials);

  void run(bool startsEarly);

private:
  /// The steps that a subgroup loads together. Each has a point for each field,
  /// in each of the lane's rows and in each of its vectors.
  struct Trip {
    std::deque<Point> ofRows, ofVectors;
    /// Whether each step exists. One past the end takes the last again.
    Tuple conditions;
  };

  Value load(Value memory, Value first, Value second) {
    return memref::LoadOp::create(b, memory, {first, second});
  }
  Expression bound(Expression vector) const {
    return vector.apply<arith::MinUIOp>(count - 1);
  }
  void start(Trip &trip, Expression first);
  Tuple add(Trip &trip, Tuple totals);
  void addTile(const Factors &own, ArrayRef<Point *> points,
               ArrayRef<Tuple> pairs, ArrayRef<Tuple> ofVectors,
               MutableArrayRef<Value> totals);
  Value sumSlice(const Reduction &reduction, Point &vector, Expression slice);
  void shareTotal(const Reduction &reduction);
  Point &addVector(std::deque<Point> &points, Expression number);
  void takeTotal(Point &point, Expression vector, size_t number);
  void store(ArrayRef<Value> totals);
  void finish(Point &result, Expression vector, Expression row);

  SmallVector<Factors, 2> factors;
  Fragments unit;
  /// Of vectors, of subgroups, and of those that share a vector's reduction.
  unsigned count, subgroups, slices;
  /// The steps of a row.
  int64_t end;
  Expression subgroup;
  Value partials;
  std::deque<Point> ownRows, ownVectors;
  /// The reductions of each vector so far, and the totals of their slices.
  SmallVector<std::pair<const Reduction *, Value>> shared;
};
} // namespace

SeveralKernel::SeveralKernel(KernelBuilder &b, const Fusion &fusion,
                             MatVecPlan plan, Expression workgroup,
                             Value partials)
    : MatVecPart(b, fusion, plan, workgroup * plan.rows),
      factors(Factors::findAll(fusion, packet.axis)),
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the plan needs it.
      unit(*Fragments::find(b.target, factors.front().vector.getType())),
      count(fusion.getSize(vectors).getStatic()),
      subgroups(plan.threads / wave), slices(std::max(subgroups / count, 1U)),
      end(length / unit.parts), subgroup(thread / wave), partials(partials) {
  for (unsigned first = 0; first < plan.rows; first += Fragments::kRows)
    for (unsigned own : unit.rows)
      ownRows.emplace_back(root, rows, placeRow(unit.getRow(b) + first + own));
  for (unsigned first = 0; first < count; first += unit.vectors)
    addVector(ownVectors, unit.getVector(b) + first);
}

void SeveralKernel::start(Trip &trip, Expression first) {
  for (unsigned step : llvm::seq(plan.steps)) {
    Expression own = first + step;
    bool isSure = end % plan.steps == 0 || step < end % plan.steps;
    trip.conditions.push_back(isSure ? b.truth(true) : own < end);
    if (!isSure)
      own = own.apply<arith::MinUIOp>(end - 1);
    Tuple place = placePacket(own * unit.parts + unit.getPart(b));
    for (Point &row : ownRows)
      addColumns(trip.ofRows, row, place);
    for (Point &vector : ownVectors)
      addColumns(trip.ofVectors, vector, place);
  }
}

/// One step of one sum, for the rows of one multiply. Bare codes have sums of
/// their own, which are then scaled.
void SeveralKernel::addTile(const Factors &own, ArrayRef<Point *> points,
                            ArrayRef<Tuple> pairs, ArrayRef<Tuple> ofVectors,
                            MutableArrayRef<Value> totals) {
  SmallVector<Tuple> words;
  for (size_t row : llvm::seq(unit.rows.size())) {
    ArrayRef<Point *> line = points.slice(row * fields, fields);
    words.push_back(own.codes ? own.codes->unpackPairs(line, unit.element)
                              : packPairs(b, listElements(line, own.weight)));
  }
  size_t width = unit.results.size(), size = unit.rows.size() * width;
  for (auto [tile, vector] : llvm::enumerate(pairs)) {
    MutableArrayRef<Value> olds = totals.slice(tile * size, size);
    Tuple news = unit.multiply(b, words, vector,
                               own.codes ? unit.createZeros(b) : Tuple(olds));
    for (auto [number, old, sum] : llvm::enumerate(olds, news)) {
      if (!own.codes) {
        old = sum;
        continue;
      }
      Expression all = b.of(ofVectors[tile][number % width]);
      if (double base = own.codes->getBase(b, unit.element))
        sum = all.fma(-base, sum);
      old =
          own.codes->finish(*points[number / width * fields], b.of(sum), all) +
          old;
    }
  }
}

/// `totals` runs through the sums, the tiles of rows, those of vectors, and the
/// results of a multiply.
Tuple SeveralKernel::add(Trip &trip, Tuple totals) {
  loadInterleaved(trip.ofVectors);
  auto inRows = llvm::to_vector(llvm::make_pointer_range(trip.ofRows)),
       inVectors = llvm::to_vector(llvm::make_pointer_range(trip.ofVectors));
  const Factors &first = factors.front();
  size_t tiles = plan.rows / Fragments::kRows, each = unit.rows.size() * fields,
         size = totals.size() / factors.size() / tiles;
  for (size_t step : llvm::seq(plan.steps)) {
    SmallVector<Tuple> pairs, ofVectors;
    Tuple olds = totals;
    for (size_t tile : llvm::seq(ownVectors.size())) {
      ArrayRef<Point *> line = ArrayRef(inVectors).slice(
          (step * ownVectors.size() + tile) * fields, fields);
      pairs.push_back(first.codes
                          ? first.codes->orderPairs(line, first.vector)
                          : packPairs(b, listElements(line, first.vector)));
      if (first.codes)
        ofVectors.push_back(unit.sum(b, pairs.back()));
    }
    for (auto [number, own] : llvm::enumerate(factors))
      for (size_t tile : llvm::seq(tiles))
        addTile(own, ArrayRef(inRows).slice((step * tiles + tile) * each, each),
                pairs, ofVectors,
                MutableArrayRef(totals).slice((number * tiles + tile) * size,
                                              size));
    for (auto [old, total] : llvm::zip_equal(olds, totals))
      total = b.of(old).unless(b.of(trip.conditions[step]), total);
  }
  return totals;
}

Value SeveralKernel::sumSlice(const Reduction &reduction, Point &vector,
                              Expression slice) {
  // The loads of this many elements are in flight together.
  constexpr int64_t kTogether = 64;
  int64_t stride = int64_t(slices) * wave,
          steps = std::min<int64_t>(
              llvm::divideCeil(length, stride),
              llvm::divideCeil(kTogether, plan.width * fields));
  bool isExact = length % (stride * steps) == 0;
  Tuple total = b.iterate(
      b.index(0), b.index(length), b.index(stride * steps),
      getIdentity(reduction), [&](Expression first, Tuple old) {
        std::deque<Point> points;
        Tuple conditions;
        for (int64_t step : llvm::seq(steps)) {
          Expression own = first + slice * wave + thread % wave + step * stride;
          conditions.push_back(isExact ? b.truth(true) : own < length);
          addColumns(points, vector,
                     placePacket(isExact
                                     ? own
                                     : own.apply<arith::MinUIOp>(length - 1)));
        }
        loadInterleaved(points);
        for (auto [number, point] : llvm::enumerate(points))
          old[0] = MatVecPart::add(reduction, point,
                                   conditions[number / fields], old[0]);
        return old;
      });
  return combineLanes(reduction, total[0]);
}

void SeveralKernel::takeTotal(Point &point, Expression vector, size_t number) {
  auto [reduction, memory] = shared[number];
  Value total = load(memory, bound(vector), b.index(0));
  for (unsigned slice : llvm::seq(1U, slices))
    total = combine(b, reduction->kind, total,
                    load(memory, bound(vector), b.index(slice)));
  point.finish(*reduction, total);
}

/// Past the last vector, this takes that again.
Point &SeveralKernel::addVector(std::deque<Point> &points, Expression number) {
  Point &point = points.emplace_back(root, vectors, placeVector(bound(number)));
  for (size_t own : llvm::seq(shared.size()))
    takeTotal(point, number, own);
  return point;
}

void SeveralKernel::shareTotal(const Reduction &reduction) {
  Value memory =
      b.allocateShared({count, slices}, widenFloat(reduction.term.getType()));
  b.iterate(subgroup, b.index(int64_t(count) * slices), b.index(subgroups), {},
            [&](Expression number, Tuple) {
              std::deque<Point> one;
              Value total = sumSlice(reduction, addVector(one, number / slices),
                                     number % slices);
              b.when(thread % wave == 0, [&] {
                memref::StoreOp::create(b, total, memory,
                                        {number / slices, number % slices});
              });
              return Tuple();
            });
  gpu::BarrierOp::create(b);
  shared.emplace_back(&reduction, memory);
  for (auto [tile, point] : llvm::enumerate(ownVectors))
    takeTotal(point, unit.getVector(b) + tile * unit.vectors,
              shared.size() - 1);
}

void SeveralKernel::store(ArrayRef<Value> totals) {
  Expression firstVector = unit.getResult(b), row = unit.getRow(b);
  for (int64_t sum = 0; !totals.empty(); ++sum)
    for (unsigned tile = 0; tile < plan.rows; tile += Fragments::kRows)
      for (unsigned first = 0; first < count; first += unit.vectors)
        for (unsigned down : unit.rows)
          for (unsigned across : unit.results) {
            Expression vector = firstVector + first + across;
            Value total = totals.consume_front();
            b.when(first + unit.vectors <= count ? b.truth(true)
                                                 : vector < count,
                   [&] {
                     memref::StoreOp::create(
                         b, total, partials,
                         {b.index(sum), subgroup, vector, row + tile + down});
                   });
          }
}

void SeveralKernel::finish(Point &result, Expression vector, Expression row) {
  Point last(result, fusion.kept, result.place);
  for (size_t number : llvm::seq(shared.size()))
    takeTotal(last, vector, number);
  for (auto [number, sum, own] : llvm::enumerate(sums, factors)) {
    Expression total;
    for (unsigned other : llvm::seq(subgroups)) {
      Value next = memref::LoadOp::create(
          b, partials, {b.index(int64_t(number)), b.index(other), vector, row});
      total = other == 0 ? b.of(next) : total + next;
    }
    // Sums of bare codes would turn an infinity into a NaN, or overflow early.
    // Such a sum is taken again, term by term.
    auto getResult = [&, sum = sum](bool isKnown) {
      Point inner(last, fusion.kept, last.place);
      if (isKnown)
        inner.finish(*sum, total, /*startsAtZero=*/true);
      return Tuple{inner.get(sum->getResult())};
    };
    last.bind(sum->getResult(),
              b.choose(
                  own.codes ? total.abs() < INFINITY : b.truth(true),
                  [&] { return getResult(true); },
                  [&] { return getResult(false); })[0]);
  }
  for (const Access &output : fusion.outputs)
    last.store(output);
}

void SeveralKernel::run(bool startsEarly) {
  Trip first;
  start(first, subgroup * plan.steps);
  if (startsEarly)
    loadEarly(first.ofRows);
  // These loads are under way while the vectors' reductions run.
  std::deque<Point> results;
  for (unsigned own = 0; own < count * plan.rows; own += plan.threads) {
    Point &vector = addVector(results, (thread + own) / plan.rows);
    results.emplace_back(vector, rows, placeRow((thread + own) % plan.rows));
  }
  loadRows(first.ofRows);
  for (const Access &input : fusion.inputs)
    if (!(fusion.getAxes(input.element) & fusion.reduced))
      for (size_t number = 1; number < results.size(); number += 2)
        results[number].get(input.element);
  for (const Reduction &reduction : fusion.reductions)
    if (!llvm::is_contained(sums, &reduction))
      shareTotal(reduction);
  Tuple zeros = unit.createZeros(b);
  zeros.resize(sums.size() * ownRows.size() * ownVectors.size() *
                   unit.results.size(),
               Value(zeros[0]));
  int64_t stride = int64_t(subgroups) * plan.steps;
  Tuple totals = add(first, zeros);
  if (end > stride)
    totals =
        b.iterate(subgroup * plan.steps + stride, b.index(end), b.index(stride),
                  totals, [&](Expression step, Tuple olds) {
                    Trip trip;
                    start(trip, step);
                    loadRows(trip.ofRows);
                    return add(trip, olds);
                  });
  store(totals);
  gpu::BarrierOp::create(b);
  for (size_t number : llvm::seq(results.size() / 2)) {
    Expression own = thread + number * plan.threads, vector = own / plan.rows,
               row = own % plan.rows;
    b.when((vector < count) & (firstRow + row < rowCount),
           [&] { finish(results[2 * number + 1], vector, row); });
  }
}

void offload::launchForAllVectors(KernelBuilder &b, ArrayRef<Fusion> parts,
                                  MatVecPlan plan) {
  Value partials;
  launchParts(
      b, parts, plan,
      [&](const Fusion &part, Expression workgroup, bool startsEarly) {
        if (!partials)
          partials = b.allocateShared(shapePartials(b.target, parts, plan),
                                      b.getF32Type());
        SeveralKernel(b, part, plan, workgroup, partials).run(startsEarly);
      });
}
