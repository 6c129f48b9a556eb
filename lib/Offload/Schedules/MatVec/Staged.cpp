//===- Staged.cpp - Codes times vectors in workgroup memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With dozens of vectors, loading and ordering those costs more than a few rows
// of codes do. So here the subgroups share out the rows, and each step of the
// vectors is prepared once, in workgroup memory. Few workgroups would then be
// left, so several split each row, and a second kernel adds their sums in
// order.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/UnitPart.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
class StagedKernel : UnitPart {
public:
  /// `partials` runs through the sums, the splits, the vectors and the rows.
  StagedKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
               Expression firstRow, Value partials)
      : UnitPart(b, fusion, plan, firstRow), partials(partials),
        ownVector(
            root, vectors,
            placeVector(bound(subgroup % countVectorTiles() * unit.vectors +
                              unit.getVector(b)))) {}

  void run(Value stages, Expression split, bool startsEarly);
  void merge(Expression number);

private:
  Expression locate(int64_t sum, Expression split, Expression vector,
                    Expression row) const {
    return ((split + sum * plan.splits) * count + vector) * rowCount + row;
  }
  void loadVectors(std::deque<Point> &points, Expression trip);
  void stageVectors(std::deque<Point> &points, Value stages, Expression trip);
  Operand fetch(Value stages, Expression trip, size_t number);
  Tuple addTrip(Value stages, Expression number, Expression later,
                ArrayRef<Value> olds);

  Value partials;
  Point ownVector;
};
} // namespace

/// A lane takes this many words of a stage at a time.
constexpr unsigned kWords = kVectorBytes / 4;

/// Each subgroup takes one operand of the trip. A spare one drops its own.
void StagedKernel::loadVectors(std::deque<Point> &points, Expression trip) {
  Expression step = trip * plan.steps + subgroup / countVectorTiles();
  addColumns(points, ownVector, placeStep(step.apply<arith::MinUIOp>(end - 1)));
  loadInterleaved(points);
  for (const Access &input : fusion.inputs)
    if (!(fusion.getAxes(input.element) & rows))
      for (Point &point : points)
        point.get(input.element);
}

void StagedKernel::stageVectors(std::deque<Point> &points, Value stages,
                                Expression trip) {
  Operand operand = prepare(points, 0);
  Tuple words = operand.pairs;
  for (Value total : operand.sums)
    words.push_back(b.of(total).toBits());
  words.resize(llvm::alignTo(words.size(), kWords), Value(words.back()));
  unsigned operands = plan.steps * countVectorTiles();
  b.when(subgroups == operands ? b.truth(true) : subgroup < operands, [&] {
    for (size_t piece : llvm::seq(words.size() / kWords))
      vector::StoreOp::create(
          b, b.join(ArrayRef(words).slice(piece * kWords, kWords)), stages,
          {trip % 2, subgroup, b.index(int64_t(piece)), thread % wave * kWords},
          /*nontemporal=*/false, llvm::Align(kVectorBytes));
  });
}

UnitPart::Operand StagedKernel::fetch(Value stages, Expression trip,
                                      size_t number) {
  Operand operand;
  for (int64_t piece :
       llvm::seq(cast<MemRefType>(stages.getType()).getDimSize(2))) {
    Value words = vector::LoadOp::create(
        b, VectorType::get(kWords, b.getI32Type()), stages,
        {trip % 2, b.index(int64_t(number)), b.index(piece),
         thread % wave * kWords},
        /*nontemporal=*/false, llvm::Align(kVectorBytes));
    for (unsigned slot : llvm::seq(kWords))
      if (2 * operand.pairs.size() < size_t(plan.width) * fields)
        operand.pairs.push_back(b.take(words, slot));
      else if (operand.sums.size() < unit.results.size())
        operand.sums.push_back(b.of(b.take(words, slot)).toFloat());
  }
  return operand;
}

/// `olds` has the loads of the trip, and then the totals. Those of the trip
/// `later` start as soon as there are registers for them.
Tuple StagedKernel::addTrip(Value stages, Expression number, Expression later,
                            ArrayRef<Value> olds) {
  Trip trip, next;
  start(trip, number * plan.steps);
  start(next, later * plan.steps);
  bindAhead(trip.ofScales, olds);
  bindAhead(trip.ofRows, olds);
  Tuple news = loadAhead(next.ofScales);
  std::deque<Point> coming;
  loadVectors(coming, later);
  if (plan.doublesLoads(fusion))
    loadRows(next.ofRows);
  gpu::BarrierOp::create(b);
  Tuple totals = add(
      trip, [&](size_t own) { return fetch(stages, number, own); },
      Tuple(olds));
  stageVectors(coming, stages, number + 1);
  news.append(loadAhead(next.ofRows));
  news.append(totals);
  return news;
}

void StagedKernel::run(Value stages, Expression split, bool startsEarly) {
  auto trips = int64_t(llvm::divideCeil(end, plan.steps));
  Expression from = split * trips / plan.splits,
             to = (split + 1) * trips / plan.splits,
             top = subgroup * (plan.rows / subgroups);
  takeRows(top, plan.rows / subgroups);
  Trip opening;
  start(opening, from * plan.steps);
  Tuple carried;
  for (auto *points : {&opening.ofScales, &opening.ofRows}) {
    if (startsEarly)
      loadEarly(*points);
    carried.append(loadAhead(*points));
  }
  size_t loads = carried.size();
  carried.append(startTotals());
  std::deque<Point> first;
  loadVectors(first, from);
  stageVectors(first, stages, from);
  carried = b.iterate(
      from, to, b.index(1), carried, [&](Expression number, const Tuple &olds) {
        return addTrip(stages, number,
                       (number + 1).apply<arith::MinUIOp>(to - 1), olds);
      });
  forEachTotal(
      ArrayRef(carried).drop_front(loads),
      [&](Value total, int64_t sum, Expression vector, Expression row) {
        row = firstRow + top + row;
        b.when(row < rowCount, [&] {
          memref::StoreOp::create(b, total, partials,
                                  {locate(sum, split, vector, row)});
        });
      });
}

void StagedKernel::merge(Expression number) {
  Expression vector = number / rowCount, row = number % rowCount;
  b.when(vector < count, [&] {
    Point outer(root, vectors, placeVector(vector)),
        result(outer, rows, placeRow(row)),
        last(result, fusion.kept, result.place);
    for (const Access &input : fusion.inputs)
      if (!(fusion.getAxes(input.element) & fusion.reduced))
        last.get(input.element);
    finish(last, plan.splits, [&](int64_t sum, unsigned split) {
      return memref::LoadOp::create(b, partials,
                                    {locate(sum, b.index(split), vector, row)});
    });
  });
}

void offload::launchForStagedVectors(KernelBuilder &b, ArrayRef<Fusion> parts,
                                     MatVecPlan plan) {
  constexpr unsigned kMergeThreads = 256;
  Tuple partials, starts = {b.index(0)};
  for (const Fusion &part : parts) {
    Expression results = b.getSize(part.getSize(part.kept));
    partials.push_back(b.allocateGlobal(
        results * (findRowSums(part).size() * plan.splits), b.getF32Type()));
    starts.push_back(divideUp(results, kMergeThreads) + starts.back());
  }
  Value stages;
  launchParts(b, parts, plan,
              [&](size_t number, Expression workgroup, bool startsEarly) {
                if (!stages)
                  stages = b.allocateShared(shapeStages(b.target, parts, plan),
                                            b.getI32Type());
                StagedKernel(b, parts[number], plan,
                             workgroup / plan.splits * plan.rows,
                             partials[number])
                    .run(stages, workgroup % plan.splits, startsEarly);
              });
  b.launch("merge", {starts.back()}, kMergeThreads, [&] {
    b.forOwnPart(starts, [&](size_t number, Expression workgroup) {
      StagedKernel(b, parts[number], plan, b.index(0), partials[number])
          .merge(workgroup * kMergeThreads + b.getThread());
    });
  });
}
