//===- Kernel.cpp - A kernel for matrices times a vector ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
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
class MatVecKernel : MatVecPart {
public:
  MatVecKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
               Expression firstRow, Expression number);

  void run(bool startsEarly);

private:
  /// A thread's vectors of columns and whether each exists, and each in all
  /// rows. Either has a point for each field.
  struct Steps {
    std::deque<Point> columns, elements;
    Tuple conditions;
  };

  int64_t countSteps() const { return llvm::divideCeil(length, plan.threads); }
  Tuple addRows(Steps &steps, Tuple totals);
  Tuple addPlainly(Expression first, Tuple totals);
  void addElements(Steps &steps, std::deque<Point> &columns, Expression first);
  void storeSums(Expression first, Tuple totals);
  void addBatches();
  void addSteps(Steps &steps, Expression first, unsigned count);
  Tuple forEachStep(ValueRange start, function_ref<Tuple(Steps &, Tuple)> body);
  Tuple startSums();
  void finishRows(Point &row);

  /// For each of `sums`.
  SmallVector<std::optional<Codes>, 2> codes;
  /// The steps whose loads are in flight together.
  unsigned together;
  Point vector;
  /// The first steps, whose loads come before all else.
  Steps held;
  /// For each of `sums`: the part of each subgroup, in each row.
  Tuple memories;
};
} // namespace

MatVecKernel::MatVecKernel(KernelBuilder &b, const Fusion &fusion,
                           MatVecPlan plan, Expression firstRow,
                           Expression number)
    : MatVecPart(b, fusion, plan, firstRow),
      together(llvm::divideCeil(kMostMatVecSums, plan.rows * sums.size())),
      vector(root, vectors, placeVector(number)) {
  for (const Reduction *sum : sums) {
    memories.push_back(
        b.allocateShared({plan.threads / wave, plan.rows * plan.batches},
                         widenFloat(sum->term.getType())));
    const Access *own = findMatrix(fusion, *sum);
    codes.push_back(own && plan.width * getElementBytes(*own) % 4 == 0
                        ? Codes::match(fusion, *sum, *own, field, packet.axis)
                        : std::nullopt);
  }
}

void MatVecKernel::addSteps(Steps &steps, Expression first, unsigned count) {
  for (unsigned step : llvm::seq(count)) {
    bool isExact = &steps == &held ? length >= plan.threads * (step + 1)
                                   : length % (plan.threads * count) == 0;
    Expression number = first + step * plan.threads;
    steps.conditions.push_back(isExact ? b.truth(true) : number < length);
    addColumns(steps.columns, vector,
               placePacket(isExact ? number
                                   : number.apply<arith::MinUIOp>(length - 1)));
    addElements(steps, steps.columns, b.index(0));
  }
}

/// For the last step of `columns`, and the rows from `first` on.
void MatVecKernel::addElements(Steps &steps, std::deque<Point> &columns,
                               Expression first) {
  for (unsigned row : llvm::seq(plan.rows))
    for (Point &column :
         llvm::make_range(columns.end() - fields, columns.end()))
      steps.elements.emplace_back(column, rows, placeRow(first + row));
}

Tuple MatVecKernel::forEachStep(ValueRange start,
                                function_ref<Tuple(Steps &, Tuple)> body) {
  unsigned stride = plan.threads * together;
  Tuple totals = body(held, start);
  if (countSteps() <= together)
    return totals;
  // All lanes take each step, as the matrix unit needs.
  return b.iterate(b.index(stride), b.index(length), b.index(stride), totals,
                   [&](Expression first, Tuple olds) {
                     Steps steps;
                     addSteps(steps, first + thread, together);
                     loadInterleaved(steps.columns);
                     return body(steps, olds);
                   });
}

Tuple MatVecKernel::addRows(Steps &steps, Tuple totals) {
  auto all = llvm::to_vector(llvm::make_pointer_range(steps.elements));
  size_t each = size_t(plan.rows) * fields;
  for (auto [step, isInside] : llvm::enumerate(steps.conditions)) {
    ArrayRef<Point *> points = ArrayRef(all).slice(step * each, each);
    for (auto [number, point] : llvm::enumerate(points))
      for (auto [own, sum, coded] : llvm::enumerate(sums, codes))
        if (Value &total = totals[number / fields * sums.size() + own]; !coded)
          total = add(*sum, *point, isInside, total);
    for (auto [own, coded] : llvm::enumerate(codes))
      for (auto [row, sum] :
           llvm::enumerate(coded ? coded->sum(points) : Tuple())) {
        Value &total = totals[row * sums.size() + own];
        total = b.of(total).unless(b.of(isInside), b.of(total) + sum);
      }
  }
  return totals;
}

/// Takes the thread's terms one by one, as they are written.
Tuple MatVecKernel::addPlainly(Expression first, Tuple totals) {
  Expression each = b.index(plan.width * fields);
  return b.iterate(thread, b.index(length), b.index(plan.threads), totals,
                   [&](Expression number, Tuple outer) {
                     return b.iterate(
                         b.index(0), each, b.index(1), outer,
                         [&](Expression slot, Tuple olds) {
                           Tuple place;
                           b.delinearize(fusion,
                                         number * plan.width + slot / fields,
                                         columns, {}, place);
                           if (field != kNoAxis)
                             place[field] = slot % fields;
                           Point column(vector, fusion.reduced, place);
                           for (unsigned row : llvm::seq(plan.rows)) {
                             Point point(column, rows, placeRow(first + row));
                             for (auto [own, sum] : llvm::enumerate(sums))
                               olds[row * sums.size() + own] =
                                   add(*sum, point, b.truth(true),
                                       olds[row * sums.size() + own]);
                           }
                           return olds;
                         });
                   });
}

Tuple MatVecKernel::startSums() {
  Tuple start;
  while (start.size() < plan.rows * sums.size())
    start.push_back(getIdentity(*sums[start.size() % sums.size()]));
  return start;
}

/// `totals` has this thread's part of each sum, in the rows from `first` on.
void MatVecKernel::storeSums(Expression first, Tuple totals) {
  // Sums of bare codes would turn an infinity into a NaN, or overflow early.
  if (llvm::any_of(codes, [](const auto &own) { return own.has_value(); })) {
    Expression all = b.of(totals.front()).of(0);
    for (auto [number, total] : llvm::enumerate(totals))
      if (codes[number % sums.size()])
        all = all + b.of(total).abs();
    // Lanes may have summed together, and so must all start again.
    Value isFinite =
        ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(Kind::AND),
                         Value(all < INFINITY), ClusterAttr())
            .getResult(0);
    totals = b.choose(
        isFinite, [&] { return totals; },
        [&] { return addPlainly(first, startSums()); });
  }
  Expression number = b.of(gpu::LaneIdOp::create(b, nullptr)) & (plan.rows - 1);
  for (auto [place, sum, memory] : llvm::enumerate(sums, memories)) {
    Expression own;
    for (unsigned other : llvm::seq(plan.rows)) {
      Value total = combineLanes(*sum, totals[other * sums.size() + place]);
      own = other == 0 ? b.of(total) : own.unless(number == other, total);
    }
    b.when(thread % wave < plan.rows, [&, memory = memory] {
      memref::StoreOp::create(b, own, memory, {thread / wave, first + number});
    });
  }
}

/// Each trip ends with the loads of the next.
void MatVecKernel::addBatches() {
  Expression end =
      (rowCount - firstRow).apply<arith::MinUIOp>(plan.rows * plan.batches);
  b.iterate(b.index(0), end, b.index(plan.rows), loadAhead(held.elements),
            [&](Expression first, Tuple loaded) {
              Steps steps, next;
              steps.conditions = held.conditions;
              addElements(steps, held.columns, first);
              ArrayRef<Value> all = loaded;
              bindAhead(steps.elements, all);
              Tuple totals = addRows(steps, startSums());
              Expression later = first + plan.rows;
              addElements(next, held.columns, first.unless(later < end, later));
              loaded = loadAhead(next.elements);
              storeSums(first, totals);
              return loaded;
            });
}

/// One thread finishes each row.
void MatVecKernel::finishRows(Point &row) {
  unsigned subgroups = plan.threads / wave;
  gpu::BarrierOp::create(b);
  b.when((thread < plan.rows * plan.batches) & (firstRow + thread < rowCount),
         [&] {
           Point last(row, rows, row.place);
           for (auto [sum, memory] : llvm::zip_equal(sums, memories)) {
             Value total;
             for (unsigned other : llvm::seq(subgroups)) {
               Value next =
                   memref::LoadOp::create(b, memory, {b.index(other), thread});
               total = total ? combine(b, sum->kind, total, next) : next;
             }
             last.finish(*sum, total, /*startsAtZero=*/sum->isSum());
           }
           for (const Access &output : fusion.outputs)
             last.store(output);
         });
}

void MatVecKernel::run(bool startsEarly) {
  addSteps(held, thread, std::min<int64_t>(countSteps(), together));
  if (startsEarly)
    loadEarly(held.elements);
  loadInterleaved(held.columns);
  // These loads are under way while the vector is computed.
  Point row(vector, rows,
            placeRow(thread % (plan.rows * plan.batches),
                     /*mayOverrun=*/plan.batches > 1));
  for (const Access &input : fusion.inputs) {
    if (!(fusion.getAxes(input.element) & fusion.reduced))
      row.get(input.element);
    else
      for (Point &point : held.elements)
        point.get(input.element);
  }
  for (const Reduction &reduction : fusion.reductions) {
    if (llvm::is_contained(sums, &reduction))
      continue;
    Tuple own =
        forEachStep(getIdentity(reduction), [&](Steps &steps, Tuple old) {
          for (auto [number, point] : llvm::enumerate(steps.columns))
            old[0] = add(reduction, point, steps.conditions[number / fields],
                         old[0]);
          return old;
        });
    vector.finish(reduction,
                  combineLanes(reduction, own[0], /*ofWorkgroup=*/true));
  }
  if (plan.batches > 1)
    addBatches();
  else
    storeSums(b.index(0),
              forEachStep(startSums(), [&](Steps &steps, Tuple olds) {
                return addRows(steps, olds);
              }));
  finishRows(row);
}

void offload::launchForEachVector(KernelBuilder &b, ArrayRef<Fusion> parts,
                                  MatVecPlan plan) {
  launchParts(b, parts, plan,
              [&](size_t number, Expression workgroup, bool startsEarly) {
                const Fusion &part = parts[number];
                int64_t count =
                    part.getSize(MatVecAxes(part).vectors).getStatic();
                MatVecKernel(b, part, plan,
                             workgroup / count * (plan.rows * plan.batches),
                             workgroup % count)
                    .run(startsEarly);
              });
}
