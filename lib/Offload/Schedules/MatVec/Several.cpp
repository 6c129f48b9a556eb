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
#include "Offload/Schedules/MatVec/UnitPart.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class SeveralKernel : UnitPart {
public:
  SeveralKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
                Expression workgroup, Value partials);

  void run(bool startsEarly);

private:
  Value load(Value memory, Value first, Value second) {
    return memref::LoadOp::create(b, memory, {first, second});
  }
  Tuple addTrip(Trip &trip, Tuple totals);
  Value sumSlice(const Reduction &reduction, Point &vector, Expression slice);
  void shareTotal(const Reduction &reduction);
  Point &addVector(std::deque<Point> &points, Expression number);
  void takeTotal(Point &point, Expression vector, size_t number);

  /// The subgroups that share a vector's reduction.
  unsigned slices;
  Value partials;
  std::deque<Point> ownVectors;
  /// The reductions of each vector so far, and the totals of their slices.
  SmallVector<std::pair<const Reduction *, Value>> shared;
};
} // namespace

SeveralKernel::SeveralKernel(KernelBuilder &b, const Fusion &fusion,
                             MatVecPlan plan, Expression workgroup,
                             Value partials)
    : UnitPart(b, fusion, plan, workgroup * plan.rows),
      slices(std::max(subgroups / count, 1U)), partials(partials) {
  takeRows(b.index(0), plan.rows);
  for (unsigned first = 0; first < count; first += unit.vectors)
    addVector(ownVectors, unit.getVector(b) + first);
}

Tuple SeveralKernel::addTrip(Trip &trip, Tuple totals) {
  std::deque<Point> points;
  for (const Tuple &place : trip.places)
    for (Point &vector : ownVectors)
      addColumns(points, vector, place);
  loadInterleaved(points);
  return add(
      trip, [&](size_t number) { return prepare(points, number); },
      std::move(totals));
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

void SeveralKernel::run(bool startsEarly) {
  Trip first;
  start(first, subgroup * plan.steps);
  if (startsEarly)
    for (auto *points : {&first.ofRows, &first.ofScales})
      loadEarly(*points);
  // These loads are under way while the vectors' reductions run.
  std::deque<Point> results;
  for (unsigned own = 0; own < count * plan.rows; own += plan.threads) {
    Point &vector = addVector(results, (thread + own) / plan.rows);
    results.emplace_back(vector, rows, placeRow((thread + own) % plan.rows));
  }
  loadRows(first.ofRows);
  loadRows(first.ofScales);
  for (const Access &input : fusion.inputs)
    if (!(fusion.getAxes(input.element) & fusion.reduced))
      for (size_t number = 1; number < results.size(); number += 2)
        results[number].get(input.element);
  for (const Reduction &reduction : fusion.reductions)
    if (!llvm::is_contained(sums, &reduction))
      shareTotal(reduction);
  int64_t stride = int64_t(subgroups) * plan.steps;
  Tuple totals = addTrip(first, startTotals());
  if (end > stride)
    totals =
        b.iterate(subgroup * plan.steps + stride, b.index(end), b.index(stride),
                  totals, [&](Expression step, Tuple olds) {
                    Trip trip;
                    start(trip, step);
                    loadRows(trip.ofRows);
                    loadRows(trip.ofScales);
                    return addTrip(trip, std::move(olds));
                  });
  forEachTotal(
      totals, [&](Value total, int64_t sum, Expression vector, Expression row) {
        memref::StoreOp::create(b, total, partials,
                                {b.index(sum), subgroup, vector, row});
      });
  gpu::BarrierOp::create(b);
  for (size_t number : llvm::seq(results.size() / 2)) {
    Expression own = thread + number * plan.threads, vector = own / plan.rows,
               row = own % plan.rows;
    b.when((vector < count) & (firstRow + row < rowCount), [&] {
      Point last(results[2 * number + 1], fusion.kept,
                 results[2 * number + 1].place);
      for (size_t total : llvm::seq(shared.size()))
        takeTotal(last, vector, total);
      finish(last, subgroups, [&](int64_t sum, unsigned other) {
        return memref::LoadOp::create(
            b, partials, {b.index(sum), b.index(other), vector, row});
      });
    });
  }
}

void offload::launchForAllVectors(KernelBuilder &b, ArrayRef<Fusion> parts,
                                  MatVecPlan plan) {
  Value partials;
  launchParts(b, parts, plan,
              [&](size_t number, Expression workgroup, bool startsEarly) {
                if (!partials)
                  partials = b.allocateShared(
                      shapePartials(b.target, parts, plan), b.getF32Type());
                SeveralKernel(b, parts[number], plan, workgroup, partials)
                    .run(startsEarly);
              });
}
