//===- Kernel.cpp - A kernel for matrices times a vector ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/Kernel.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Emit/Codes.h"
#include "Offload/Emit/Point.h"
#include "Offload/Offload.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

const Access *offload::findMatrix(const Fusion &fusion, const Reduction &sum) {
  Operation *product = sum.isSum() ? sum.term.getDefiningOp() : nullptr;
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
      fusion.kept == 0)
    return nullptr;
  const Access *found = nullptr;
  for (unsigned side : {0, 1})
    if (fusion.getAxes(product->getOperand(1 - side)) == fusion.reduced)
      for (Value source : fusion.getSlice(product->getOperand(side))) {
        const Access *input = fusion.findInput(source);
        Axes lacked = (fusion.kept | fusion.reduced) & ~fusion.getAxes(source);
        if (input && lacked == 0)
          return input;
        if (input && !found && llvm::has_single_bit(lacked) &&
            lacked != fusion.reduced && (lacked & fusion.reduced) &&
            fusion.getSize(lacked).getConstant().value_or(INT64_MAX) <=
                kMostFields)
          found = input;
      }
  return found;
}

int offload::findFieldAxis(const Fusion &fusion) {
  Axes lacked =
      fusion.reduced &
      ~getAxes(findMatrix(fusion, *findRowSums(fusion).front())->axes);
  return lacked ? listAxes(lacked).front() : kNoAxis;
}

SmallVector<const Reduction *> offload::findRowSums(const Fusion &fusion) {
  SmallVector<const Reduction *> sums;
  for (const Reduction &reduction : fusion.reductions)
    if (fusion.getAxes(reduction.getResult()) != 0)
      sums.push_back(&reduction);
  return sums;
}

SmallVector<int> offload::orderColumns(const Fusion &fusion) {
  return orderAxes(*findMatrix(fusion, *findRowSums(fusion).front()),
                   fusion.reduced);
}

namespace {
class MatVecKernel {
public:
  MatVecKernel(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
               Expression workgroup);

  void run(bool startsEarly);

private:
  /// A thread's vectors of columns and whether each exists, and each in all
  /// rows. Either has a point for each field.
  struct Steps {
    std::deque<Point> columns, elements;
    Tuple conditions;
  };

  int64_t countSteps() const {
    return llvm::divideCeil(
        fusion.getSize(fusion.reduced).getConstant().value_or(INT32_MAX),
        plan.threads * plan.width * fields);
  }
  void loadInterleaved(Steps &steps);
  Tuple addRows(Steps &steps, Tuple totals);
  Tuple addPlainly(Expression first, Tuple totals);
  Tuple placeRow(Expression number, bool mayOverrun = false);
  void addElements(Steps &steps, std::deque<Point> &columns, Expression first);
  SmallVector<std::pair<Point *, Value>> listRowInputs(Steps &steps) const;
  void storeSums(Expression first, Tuple totals);
  void addBatches();
  void addSteps(Steps &steps, Expression first, unsigned count);
  Tuple forEachStep(ValueRange start, function_ref<Tuple(Steps &, Tuple)> body);
  Value add(const Reduction &reduction, Point &point, Value isInside,
            Value total);
  Value getIdentity(const Reduction &reduction) {
    return offload::getIdentity(b, reduction.kind,
                                widenFloat(reduction.term.getType()));
  }
  Tuple startSums();
  void finishRows(Point &row);

  KernelBuilder &b;
  const Fusion &fusion;
  MatVecPlan plan;
  SmallVector<const Reduction *> sums;
  SmallVector<int> columns;
  int field;
  unsigned fields;
  /// For each of `sums`.
  SmallVector<std::optional<Codes>, 2> codes;
  /// The inputs along both the packet and the fields, each as if those were one
  /// axis.
  std::deque<Access> interleaved;
  Packet packet;
  Expression thread, firstRow, rows, length;
  /// The steps whose loads are in flight together.
  unsigned together;
  Point root;
  /// The first steps, whose loads come before all else.
  Steps held;
  /// For each of `sums`: the part of each subgroup, in each row.
  Tuple memories;
};
} // namespace

MatVecKernel::MatVecKernel(KernelBuilder &b, const Fusion &fusion,
                           MatVecPlan plan, Expression workgroup)
    : b(b), fusion(fusion), plan(plan), sums(findRowSums(fusion)),
      columns(orderColumns(fusion)), field(findFieldAxis(fusion)),
      fields(fusion.getSize(getAxes(field)).getStatic()),
      packet{columns.back(), plan.width}, thread(b.getThread()),
      firstRow(workgroup * (plan.rows * plan.batches)),
      rows(b.getSize(fusion.getSize(fusion.kept))),
      length(b.getSize(fusion.getSize(getAxes(columns))) / plan.width),
      together(llvm::divideCeil(kMostMatVecSums, plan.rows * sums.size())),
      root(b, fusion) {
  for (const Reduction *sum : sums) {
    memories.push_back(b.allocateShared(
        {plan.threads / b.target.getWaveSize(), plan.rows * plan.batches},
        widenFloat(sum->term.getType())));
    const Access *matrix = findMatrix(fusion, *sum);
    codes.push_back(
        matrix && plan.width * getElementBytes(*matrix) % 4 == 0
            ? Codes::match(fusion, *sum, *matrix, field, packet.axis)
            : std::nullopt);
  }
  for (Access input : fusion.inputs) {
    if (field == kNoAxis || input.view.strides[field] != 1 ||
        input.view.strides[packet.axis] != fields ||
        !llvm::isPowerOf2_32(fields) || (getAxes(input.axes) & fusion.kept))
      continue;
    llvm::erase(input.axes, field);
    input.view.sizes[packet.axis] = input.view.sizes[packet.axis] * fields;
    input.view.strides[packet.axis] = 1;
    if (takesAlignedVectors(input, {packet.axis, plan.width * fields}))
      interleaved.push_back(input);
  }
}

/// Gives the columns of `steps` their elements of those, from wide loads.
void MatVecKernel::loadInterleaved(Steps &steps) {
  for (size_t first = 0; first < steps.columns.size(); first += fields) {
    Tuple at = steps.columns[first].place;
    at[packet.axis] = b.of(at[packet.axis]) * fields;
    for (const Access &input : interleaved) {
      Value all = b.load(input, at, {packet.axis, plan.width * fields});
      for (unsigned own : llvm::seq(fields)) {
        auto slots =
            llvm::map_to_vector(llvm::seq(plan.width), [&](int64_t slot) {
              return slot * fields + own;
            });
        steps.columns[first + own].bind(
            input.element, plan.width == 1
                               ? b.take(all, own)
                               : vector::ShuffleOp::create(b, all, all, slots));
      }
    }
  }
}

/// Past the last row, this gives that again.
Tuple MatVecKernel::placeRow(Expression number, bool mayOverrun) {
  number = number + firstRow;
  if (mayOverrun || !fusion.getSize(fusion.kept).isMultipleOf(plan.rows))
    number = number.apply<arith::MinUIOp>(rows - 1);
  Tuple place;
  b.delinearize(fusion, number,
                orderAllAxes(*findMatrix(fusion, *sums.front()), fusion.kept),
                {}, place);
  return place;
}

void MatVecKernel::addSteps(Steps &steps, Expression first, unsigned count) {
  Size all = fusion.getSize(getAxes(columns));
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
    for (unsigned own : llvm::seq(fields)) {
      if (field != kNoAxis)
        place[field] = b.index(own);
      steps.columns.emplace_back(root, fusion.reduced, place, packet);
    }
    addElements(steps, steps.columns, b.index(0));
  }
}

/// For the last step of `columns`, and the rows from `first` on.
void MatVecKernel::addElements(Steps &steps, std::deque<Point> &columns,
                               Expression first) {
  for (unsigned row : llvm::seq(plan.rows))
    for (Point &column :
         llvm::make_range(columns.end() - fields, columns.end()))
      steps.elements.emplace_back(column, fusion.kept, placeRow(first + row));
}

Tuple MatVecKernel::forEachStep(ValueRange start,
                                function_ref<Tuple(Steps &, Tuple)> body) {
  unsigned stride = plan.threads * together;
  Tuple totals = body(held, start);
  if (countSteps() <= together)
    return totals;
  // All lanes take each step, as the matrix unit needs.
  return b.iterate(b.index(stride), length, b.index(stride), totals,
                   [&](Expression first, Tuple olds) {
                     Steps steps;
                     addSteps(steps, first + thread, together);
                     loadInterleaved(steps);
                     return body(steps, olds);
                   });
}

Value MatVecKernel::add(const Reduction &reduction, Point &point,
                        Value isInside, Value total) {
  auto product = reduction.term.getDefiningOp<arith::MulFOp>();
  bool fuses = reduction.isSum() && product && fusion.isOwn(product) &&
               product.getType() == total.getType();
  Expression next = b.of(total);
  for (unsigned slot : llvm::seq(point.packet.width)) {
    auto get = [&](Value value) {
      return b.of(
          convertTo(b, b.take(point.get(value), slot), total.getType()));
    };
    next = fuses ? get(product.getLhs()).fma(get(product.getRhs()), next)
                 : b.of(combine(b, reduction.kind, next, get(reduction.term)));
  }
  return b.of(total).unless(b.of(isInside), next);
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
  return b.iterate(
      thread, length, b.index(plan.threads), totals,
      [&](Expression number, Tuple outer) {
        return b.iterate(
            b.index(0), each, b.index(1), outer,
            [&](Expression slot, Tuple olds) {
              Tuple place;
              b.delinearize(fusion, number * plan.width + slot / fields,
                            columns, {}, place);
              if (field != kNoAxis)
                place[field] = slot % fields;
              Point column(root, fusion.reduced, place);
              for (unsigned row : llvm::seq(plan.rows)) {
                Point point(column, fusion.kept, placeRow(first + row));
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
  unsigned wave = b.target.getWaveSize();
  Expression number = b.of(gpu::LaneIdOp::create(b, nullptr)) & (plan.rows - 1);
  for (auto [place, sum, memory] : llvm::enumerate(sums, memories)) {
    Expression own;
    for (unsigned other : llvm::seq(plan.rows)) {
      Value total =
          ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(sum->kind),
                           totals[other * sums.size() + place], ClusterAttr())
              .getResult(0);
      own = other == 0 ? b.of(total) : own.unless(number == other, total);
    }
    b.when(thread % wave < plan.rows, [&, memory = memory] {
      memref::StoreOp::create(b, own, memory, {thread / wave, first + number});
    });
  }
}

/// What the sums load for the rows of `steps`, each once.
SmallVector<std::pair<Point *, Value>>
MatVecKernel::listRowInputs(Steps &steps) const {
  SmallVector<std::pair<Point *, Value>> all;
  for (Value value : fusion.getSlice(llvm::map_to_vector(
           sums, [](const Reduction *sum) { return sum->term; })))
    if (fusion.findInput(value) && (fusion.getAxes(value) & fusion.kept))
      for (Point &point : steps.elements)
        all.emplace_back(&point, value);
  return all;
}

/// Each trip ends with the loads of the next.
void MatVecKernel::addBatches() {
  auto load = [&](Steps &steps) {
    return llvm::map_to_vector<2>(listRowInputs(steps), [](auto input) {
      return input.first->get(input.second);
    });
  };
  Expression end =
      (rows - firstRow).apply<arith::MinUIOp>(plan.rows * plan.batches);
  b.iterate(b.index(0), end, b.index(plan.rows), load(held),
            [&](Expression first, Tuple loaded) {
              Steps steps, next;
              steps.conditions = held.conditions;
              addElements(steps, held.columns, first);
              for (auto [input, value] :
                   llvm::zip_equal(listRowInputs(steps), loaded))
                input.first->bind(input.second, value);
              Tuple totals = addRows(steps, startSums());
              Expression later = first + plan.rows;
              addElements(next, held.columns, first.unless(later < end, later));
              loaded = load(next);
              storeSums(first, totals);
              return loaded;
            });
}

/// One thread finishes each row.
void MatVecKernel::finishRows(Point &row) {
  unsigned subgroups = plan.threads / b.target.getWaveSize();
  gpu::BarrierOp::create(b);
  b.when((thread < plan.rows * plan.batches) & (firstRow + thread < rows), [&] {
    Point last(row, fusion.kept, row.place);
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
        llvm::none_of(interleaved,
                      [&](const Access &own) { return own.op == input.op; }) &&
        (fusion.getAxes(input.element) & fusion.reduced))
      for (Point &point : held.elements)
        if (Operation *load = point.get(input.element).getDefiningOp();
            !isMemoryEffectFree(load))
          load->setDiscardableAttr(kEarlyAttrName, b.getUnitAttr());
  loadInterleaved(held);
  // These loads are under way while the vector is computed.
  Point row(root, fusion.kept,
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
    root.finish(
        reduction,
        ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(reduction.kind),
                         own[0], ClusterAttr(), /*workgroup=*/true)
            .getResult(0));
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
    starts.push_back(
        divideUp(b.getSize(part.getSize(part.kept)), plan.rows * plan.batches) +
        starts.back());
  bool startsEarly = followsOwnKernel(b.op);
  KernelBuilder::Grid grid = {starts.back()};
  if (plan.batches > 1)
    grid.residents = kMostMatVecThreads / plan.threads;
  b.launch("matvec", grid, plan.threads, [&] {
    b.forOwnPart(starts, [&](size_t number, Expression workgroup) {
      MatVecKernel(b, parts[number], plan, workgroup).run(startsEarly);
    });
  });
}
