//===- Kernel.cpp - A kernel for matrices times a vector ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/Kernel.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Emit/Point.h"
#include "Offload/Offload.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

const Access *offload::findMatrix(const Fusion &fusion, const Reduction &sum) {
  Operation *product = sum.isSum() ? sum.term.getDefiningOp() : nullptr;
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
      fusion.kept == 0)
    return nullptr;
  for (unsigned side : {0, 1})
    if (fusion.getAxes(product->getOperand(1 - side)) == fusion.reduced)
      for (Value source : fusion.getSlice(product->getOperand(side)))
        if (const Access *input = fusion.findInput(source);
            input && fusion.getAxes(source) == (fusion.kept | fusion.reduced))
          return input;
  return nullptr;
}

SmallVector<const Reduction *> offload::findRowSums(const Fusion &fusion) {
  SmallVector<const Reduction *> sums;
  for (const Reduction &reduction : fusion.reductions)
    if (fusion.getAxes(reduction.getResult()) != 0)
      sums.push_back(&reduction);
  return sums;
}

SmallVector<int> offload::orderColumns(const Fusion &fusion) {
  return orderAllAxes(*findMatrix(fusion, *findRowSums(fusion).front()),
                      fusion.reduced);
}

namespace {
class MatVecKernel {
public:
  MatVecKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
               Expression workgroup);

  void run(bool startsEarly);

private:
  /// A thread's vectors of columns, whether each exists, and each in all rows.
  struct Steps {
    std::deque<Point> columns, elements;
    Tuple conditions;
  };

  int64_t countSteps() const {
    return llvm::divideCeil(
        fusion.getSize(fusion.reduced).getConstant().value_or(INT32_MAX),
        plan.threads * plan.width);
  }
  Tuple placeRow(Expression number);
  void addSteps(Steps &steps, Expression first, unsigned count);
  Tuple forEachStep(ValueRange start, function_ref<Tuple(Steps &, Tuple)> body);
  Value add(const Reduction &reduction, Point &point, Value isInside,
            Value total);
  Value getIdentity(const Reduction &reduction) {
    return offload::getIdentity(b, reduction.kind,
                                widenFloat(reduction.term.getType()));
  }
  void finishRows(Point &row, ValueRange totals);

  KernelBuilder &b;
  const Fusion &fusion;
  MatVecPlan plan;
  SmallVector<const Reduction *> sums;
  SmallVector<int> columns;
  Packet packet;
  Expression thread, firstRow, rows, length;
  /// The steps whose loads are in flight together.
  unsigned together;
  Point root;
  /// The first steps, whose loads come before all else.
  Steps held;
};
} // namespace

MatVecKernel::MatVecKernel(KernelBuilder &b, const Fusion &fusion,
                           MatVecPlan plan, Expression workgroup)
    : b(b), fusion(fusion), plan(plan), sums(findRowSums(fusion)),
      columns(orderColumns(fusion)), packet{columns.back(), plan.width},
      thread(b.getThread()), firstRow(workgroup * plan.rows),
      rows(b.getSize(fusion.getSize(fusion.kept))),
      length(b.getSize(fusion.getSize(fusion.reduced)) / plan.width),
      together(llvm::divideCeil(kMostMatVecSums, plan.rows * sums.size())),
      root(b, fusion) {}

/// Past the last row, this gives that again.
Tuple MatVecKernel::placeRow(Expression number) {
  number = number + firstRow;
  if (!fusion.getSize(fusion.kept).isMultipleOf(plan.rows))
    number = number.apply<arith::MinUIOp>(rows - 1);
  Tuple place;
  b.delinearize(fusion, number,
                orderAllAxes(*findMatrix(fusion, *sums.front()), fusion.kept),
                {}, place);
  return place;
}

void MatVecKernel::addSteps(Steps &steps, Expression first, unsigned count) {
  Size all = fusion.getSize(fusion.reduced);
  for (unsigned step : llvm::seq(count)) {
    bool isExact =
        &steps == &held
            ? all.getConstant() >= plan.threads * plan.width * (step + 1)
            : all.isMultipleOf(plan.threads * plan.width * count);
    Expression number = first + step * plan.threads;
    steps.conditions.push_back(isExact ? b.truth(true) : number < length);
    Tuple place;
    b.delinearize(fusion,
                  isExact ? number : number.apply<arith::MinUIOp>(length - 1),
                  columns, packet, place);
    Point &column =
        steps.columns.emplace_back(root, fusion.reduced, place, packet);
    for (unsigned row : llvm::seq(plan.rows))
      steps.elements.emplace_back(column, fusion.kept, placeRow(b.index(row)));
  }
}

Tuple MatVecKernel::forEachStep(ValueRange start,
                                function_ref<Tuple(Steps &, Tuple)> body) {
  unsigned stride = plan.threads * together;
  Tuple totals = body(held, start);
  if (countSteps() <= together)
    return totals;
  return b.iterate(thread + stride, length, b.index(stride), totals,
                   [&](Expression first, Tuple olds) {
                     Steps steps;
                     addSteps(steps, first, together);
                     return body(steps, olds);
                   });
}

Value MatVecKernel::add(const Reduction &reduction, Point &point,
                        Value isInside, Value total) {
  auto product = reduction.term.getDefiningOp<arith::MulFOp>();
  bool fuses = reduction.isSum() && product && fusion.isOwn(product) &&
               product.getType() == total.getType();
  Expression next = b.of(total);
  for (unsigned slot : llvm::seq(plan.width)) {
    auto get = [&](Value value) {
      return b.of(
          convertTo(b, b.take(point.get(value), slot), total.getType()));
    };
    next = fuses ? get(product.getLhs()).fma(get(product.getRhs()), next)
                 : b.of(combine(b, reduction.kind, next, get(reduction.term)));
  }
  return b.of(total).unless(b.of(isInside), next);
}

/// `totals` has this thread's part of each sum, row after row. One thread then
/// finishes each row.
void MatVecKernel::finishRows(Point &row, ValueRange totals) {
  unsigned wave = b.target.getWaveSize(), subgroups = plan.threads / wave;
  Expression number = b.of(gpu::LaneIdOp::create(b, nullptr)) & (plan.rows - 1);
  Tuple memories;
  for (auto [first, sum] : llvm::enumerate(sums)) {
    Expression own;
    for (unsigned other : llvm::seq(plan.rows)) {
      Value total =
          ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(sum->kind),
                           totals[other * sums.size() + first], ClusterAttr())
              .getResult(0);
      own = other == 0 ? b.of(total) : own.unless(number == other, total);
    }
    memories.push_back(
        b.allocateShared({subgroups, plan.rows}, Value(own).getType()));
    b.when(thread % wave < plan.rows, [&] {
      memref::StoreOp::create(b, own, memories.back(), {thread / wave, number});
    });
  }
  gpu::BarrierOp::create(b);
  b.when((thread < plan.rows) & (firstRow + thread < rows), [&] {
    Point last(row, fusion.kept, row.place);
    for (auto [sum, memory] : llvm::zip_equal(sums, memories)) {
      Value total;
      for (unsigned other : llvm::seq(subgroups)) {
        Value next =
            memref::LoadOp::create(b, memory, {b.index(other), number});
        total = total ? combine(b, sum->kind, total, next) : next;
      }
      last.finish(*sum, total, /*startsAtZero=*/sum->isSum());
    }
    for (const Access &output : fusion.outputs)
      last.store(output);
  });
}

/// Whether no kernel of this call writes `input`.
static bool isSettled(const Access &input) {
  Value base = findBase(input.view.memref);
  return hasAttribute(base, kTensorAttrName) &&
         !hasAttribute(base, kDonateAttrName);
}

void MatVecKernel::run(bool startsEarly) {
  addSteps(held, thread, std::min<int64_t>(countSteps(), together));
  for (const Access &input : fusion.inputs)
    if (startsEarly && isSettled(input) &&
        (fusion.getAxes(input.element) & fusion.reduced))
      for (Point &point : held.elements)
        if (Operation *load = point.get(input.element).getDefiningOp();
            !isMemoryEffectFree(load))
          load->setDiscardableAttr(kEarlyAttrName, b.getUnitAttr());
  // These loads are under way while the vector is computed.
  Point row(root, fusion.kept, placeRow(thread % plan.rows));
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
          for (auto [point, isInside] :
               llvm::zip_equal(steps.columns, steps.conditions))
            old[0] = add(reduction, point, isInside, old[0]);
          return old;
        });
    root.finish(
        reduction,
        ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(reduction.kind),
                         own[0], ClusterAttr(), /*workgroup=*/true)
            .getResult(0));
  }
  Tuple start;
  while (start.size() < plan.rows * sums.size())
    start.push_back(getIdentity(*sums[start.size() % sums.size()]));
  finishRows(row, forEachStep(start, [&](Steps &steps, Tuple totals) {
               for (auto [number, point] : llvm::enumerate(steps.elements))
                 for (auto [own, sum] : llvm::enumerate(sums)) {
                   Value &total =
                       totals[number % plan.rows * sums.size() + own];
                   total = add(*sum, point,
                               steps.conditions[number / plan.rows], total);
                 }
               return totals;
             }));
}

/// Whether a kernel of this call surely runs before `op`. That one lets the
/// next start only once all that came before the call is done.
static bool followsOwnKernel(Operation *op) {
  constexpr unsigned kFarthest = 256;
  for (unsigned steps = 0; steps < kFarthest && (op = op->getPrevNode());
       ++steps)
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op);
        launch && getConstantIntValue(launch.getGridSizeX()) > 0 &&
        getConstantIntValue(launch.getGridSizeY()) > 0)
      return true;
  return false;
}

void offload::launchMatVecs(KernelBuilder &b, ArrayRef<Fusion> parts,
                            MatVecPlan plan) {
  Tuple starts = {b.index(0)};
  for (const Fusion &part : parts)
    starts.push_back(divideUp(b.getSize(part.getSize(part.kept)), plan.rows) +
                     starts.back());
  bool startsEarly = followsOwnKernel(b.op);
  b.launch("matvec", {starts.back()}, plan.threads, [&] {
    b.forOwnPart(starts, [&](size_t number, Expression workgroup) {
      MatVecKernel(b, parts[number], plan, workgroup).run(startsEarly);
    });
  });
}
