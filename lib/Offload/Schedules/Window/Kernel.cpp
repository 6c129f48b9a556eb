//===- Kernel.cpp - Kernels in which windows slide through registers ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A thread computes a box of neighbouring results, whose windows overlap, in
// straight code. Where results are few and their sums long, as in the gradient
// of a filter, the threads of a workgroup take different boxes of the same
// sums.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Window/Kernel.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Emit/Point.h"
#include "Offload/Schedules/Rows/Partials.h"
#include "Offload/Schedules/Window/Box.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include <deque>
#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// The results of one box, in the block in which this is made.
class Results {
public:
  Results(KernelBuilder &b, const WindowTiling &tiling, Box box);

  /// Runs all steps of `reduction`, and so gives each place its results.
  void reduce(const Reduction &reduction);
  /// The totals of the boxes `first`, `first + stride` and so on.
  Tuple reducePart(const Reduction &reduction, Value first, Value stride);
  void finish(const Reduction &reduction, ValueRange totals);
  void store();
  void storePartial(const Partials &partials, ValueRange totals, Value part);

private:
  /// A place of the results, by its number, and one along the reduced axes.
  using Step = std::pair<size_t, const Offsets *>;

  SmallVector<const Access *> findInputs(ValueRange values, Axes loops,
                                         bool varies) const;
  void bind(Point &point, Box &from, const Offsets &at,
            ArrayRef<const Access *> inputs);
  void bindKept(ValueRange values);
  Type getTotalType(const Reduction &reduction) const;
  Value spread(const Reduction &reduction, Value value) const;
  SmallVector<int> orderLoops(const Reduction &reduction) const;
  Tuple loop(const Reduction &reduction, Tuple start, Value first,
             Value stride);
  std::map<Offsets, SmallVector<Step>> listRows(const Reduction &reduction,
                                                ArrayRef<Offsets> taps) const;
  Tuple takeSteps(const Reduction &reduction, Box &inner, Tuple totals);
  size_t findPlace(const Offsets &at) const {
    return llvm::find(places, at) - places.begin();
  }

  KernelBuilder &b;
  const WindowTiling &tiling;
  const Fusion &fusion;
  Box box;
  Packet packet;
  SmallVector<Offsets> places;
  Point root;
  std::deque<Point> points;
};
} // namespace

Results::Results(KernelBuilder &b, const WindowTiling &tiling, Box given)
    : b(b), tiling(tiling), fusion(tiling.fusion), box(std::move(given)),
      packet(tiling.getPacket()),
      places(box.listPlaces(tiling.axes.kept, packet)), root(b, fusion) {
  for (const Offsets &at : places)
    points.emplace_back(root, fusion.kept, box.getPlace(at), packet);
}

/// Those that `values` need, and that vary along `loops` or do not.
SmallVector<const Access *> Results::findInputs(ValueRange values, Axes loops,
                                                bool varies) const {
  SmallVector<const Access *> inputs;
  for (Value value : fusion.getSlice(values))
    if (const Access *input = fusion.findInput(value);
        input && bool(fusion.getAxes(value) & loops) == varies)
      inputs.push_back(input);
  return inputs;
}

/// An element is widened once, however many windows it is in.
void Results::bind(Point &point, Box &from, const Offsets &at,
                   ArrayRef<const Access *> inputs) {
  for (const Access *input : inputs) {
    Point &owner = fusion.getAxes(input->element) == 0 ? root : point;
    bool isNeeded = false;
    for (Operation *user : input->element.getUsers())
      if (isa<arith::ExtFOp>(user) && fusion.isOwn(user->getResult(0)))
        owner.bind(user->getResult(0),
                   from.read(*input, at, packet, user->getResult(0).getType()));
      else
        isNeeded = true;
    if (isNeeded)
      owner.bind(input->element,
                 from.read(*input, at, packet, input->getElementType()));
  }
}

void Results::bindKept(ValueRange values) {
  SmallVector<const Access *> inputs = findInputs(values, ~fusion.kept, false);
  for (auto [point, at] : llvm::zip_equal(points, places))
    bind(point, box, at, inputs);
}

/// Some chips find the maxima of two narrow floats in one instruction.
Type Results::getTotalType(const Reduction &reduction) const {
  Type type = reduction.term.getType();
  bool isNative =
      b.target.getVendor() == Vendor::NVIDIA &&
      b.target.has(Feature::MinMaxNaN) && (type.isF16() || type.isBF16()) &&
      !tiling.plan.shares &&
      (reduction.kind == Kind::MAXIMUMF || reduction.kind == Kind::MINIMUMF);
  return isNative ? type : widenFloat(type);
}

/// `value` in the shape and the type of a total.
Value Results::spread(const Reduction &reduction, Value value) const {
  value = convertTo(b, value, getTotalType(reduction));
  return fusion.getAxes(reduction.getResult()) & getAxes(packet.axis)
             ? b.broadcast(value, packet)
             : value;
}

/// The innermost first.
SmallVector<int> Results::orderLoops(const Reduction &reduction) const {
  if (isa<fuse::FoldOp>(reduction.op))
    return llvm::to_vector(llvm::reverse(reduction.loops));
  return llvm::filter_to_vector(tiling.axes.reduced, [&](int axis) {
    return llvm::is_contained(reduction.loops, axis);
  });
}

/// The steps that need each row of the image. Taken row by row, they hold only
/// one in registers.
std::map<Offsets, SmallVector<Results::Step>>
Results::listRows(const Reduction &reduction, ArrayRef<Offsets> taps) const {
  SmallVector<MemoryAxis, 5> outer;
  if (!isa<fuse::FoldOp>(reduction.op))
    outer = listDimensions(*tiling.axes.image);
  llvm::erase_if(outer, [](const MemoryAxis &own) { return !own.isWindow; });
  if (outer.size() > 1)
    outer.pop_back();
  else
    outer.clear();
  std::map<Offsets, SmallVector<Step>> rows;
  for (const Offsets &tap : taps)
    for (auto [number, at] : llvm::enumerate(places)) {
      Offsets row(outer.size(), 0);
      for (auto [dimension, own] : llvm::zip_equal(outer, row))
        for (auto [axis, step] : dimension.terms)
          own += (at[axis] + tap[axis]) * step;
      rows[row].emplace_back(number, &tap);
    }
  return rows;
}

Tuple Results::takeSteps(const Reduction &reduction, Box &inner, Tuple totals) {
  SmallVector<int> loops = orderLoops(reduction);
  SmallVector<Offsets> taps = inner.listPlaces(loops, {});
  SmallVector<const Access *> inputs =
      findInputs(fusion.getOperands(reduction.op), getAxes(loops), true);
  auto reduce = dyn_cast<fuse::ReduceOp>(reduction.op);
  auto product = reduce && reduction.isSum()
                     ? reduction.term.getDefiningOp<arith::MulFOp>()
                     : nullptr;
  size_t each = reduction.op->getNumResults();
  auto add = [&](Value total, Value term) {
    return total ? combine(b, reduction.kind, total, term,
                           reduce.getFastmathAttr())
                 : term;
  };
  for (const auto &row : listRows(reduction, taps)) {
    // The terms of a row are combined first, as other places need the same.
    Tuple ofRow(places.size());
    for (auto [number, tap] : row.second) {
      Offsets at = places[number];
      for (int axis : loops)
        at[axis] = (*tap)[axis];
      Point step(points[number], getAxes(loops), inner.getPlace(at));
      bind(step, inner, at, inputs);
      Expression isInside = inner.isInside(at, loops);
      auto olds = MutableArrayRef(totals).slice(number * each, each);
      auto get = [&](Value value) {
        return b.of(spread(reduction, step.get(value)));
      };
      Tuple news(olds);
      if (!reduce) {
        news = step.takeStep(reduction, olds);
      } else if (product) {
        Expression left = get(product.getLhs());
        news[0] = left.fma(get(product.getRhs()), olds[0]);
      } else if (matchPattern(Value(isInside), m_One())) {
        ofRow[number] = add(ofRow[number], get(reduction.term));
      } else {
        news[0] = add(olds[0], get(reduction.term));
      }
      for (auto [old, next] : llvm::zip_equal(olds, news))
        old = b.of(old).unless(isInside, next);
    }
    for (auto [total, own] : llvm::zip(totals, ofRow))
      total = own ? add(total, own) : total;
  }
  return totals;
}

Tuple Results::loop(const Reduction &reduction, Tuple start, Value first,
                    Value stride) {
  SmallVector<int> loops = orderLoops(reduction);
  Value count = box.narrow(box.count(loops));
  auto body = [&](Expression number, Tuple olds) {
    Box inner = box;
    inner.moveTo(number, loops);
    return takeSteps(reduction, inner, std::move(olds));
  };
  if (matchPattern(first, m_Zero()) && matchPattern(count, m_One()))
    return body(b.of(first), std::move(start));
  return b.iterate(first, count, stride, start, body);
}

void Results::reduce(const Reduction &reduction) {
  bindKept(fusion.getOperands(reduction.op));
  bool isFold = isa<fuse::FoldOp>(reduction.op);
  Tuple totals;
  for (Point &point : points)
    for (Value init : reduction.getInits())
      totals.push_back(isFold ? point.get(init)
                              : spread(reduction, point.get(init)));
  Expression zero = box.narrow(b.index(0));
  totals = loop(reduction, totals, zero, zero + 1);
  const Value *next = totals.begin();
  for (Point &point : points)
    for (Value result : reduction.op->getResults())
      point.bind(result, convertTo(b, *next++, result.getType()));
}

Tuple Results::reducePart(const Reduction &reduction, Value first,
                          Value stride) {
  bindKept(reduction.term);
  Value identity = spread(
      reduction, getIdentity(b, reduction.kind, getTotalType(reduction)));
  return loop(reduction, Tuple(places.size(), identity), first, stride);
}

void Results::finish(const Reduction &reduction, ValueRange totals) {
  bindKept(reduction.getInits());
  for (auto [point, total] : llvm::zip_equal(points, totals))
    point.finish(reduction, total);
}

/// All loads come before any store, which they could not be moved past.
void Results::store() {
  Tuple needed = fusion.getResults();
  for (const Access &output : fusion.outputs)
    needed.append(output.lookups);
  bindKept(needed);
  for (Point &point : points)
    for (Value value : needed)
      point.get(value);
  for (const Access &output : fusion.outputs)
    if (isRegular(output))
      box.write(output, packet, [&](const Offsets &at) {
        return points[findPlace(at)].get(output.element);
      });
    else
      for (Point &point : points)
        point.store(output);
}

void Results::storePartial(const Partials &partials, ValueRange totals,
                           Value part) {
  box.moveTo(b.of(part), partials.axis);
  box.write(partials.totals.front(), packet,
            [&](const Offsets &at) { return totals[findPlace(at)]; });
}

bool offload::mayShareSums(const Fusion &fusion) {
  if (fusion.reductions.size() != 1)
    return false;
  const Reduction &only = fusion.reductions.front();
  return isa<fuse::ReduceOp>(only.op) && fusion.kept != 0 &&
         only.term.getType().isIntOrFloat() &&
         fusion.getAxes(only.getResult()) == fusion.kept &&
         getAxes(only.loops) == (fusion.getAllAxes() & ~fusion.kept);
}

int64_t offload::countSharedBytes(const Target &target,
                                  const WindowTiling &tiling) {
  const Fusion &fusion = tiling.fusion;
  Type type = widenFloat(fusion.reductions.front().term.getType());
  return tiling.plan.threads / target.getWaveSize() * tiling.plan.lanes *
         tiling.getExtent(fusion.kept) *
         int64_t(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8));
}

/// Gives the first threads of the workgroup the totals of all, in `use`.
static void combineThreads(KernelBuilder &b, const WindowPlan &plan, Kind kind,
                           Tuple totals, Expression isWanted,
                           function_ref<void(ValueRange)> use) {
  int64_t wave = b.target.getWaveSize(), subgroups = plan.threads / wave;
  Expression thread = b.getThread(), lane = thread % wave;
  if (plan.lanes < wave)
    for (Value &total : totals)
      total = ReduceOp::create(
                  b, b.getAttr<AllReduceOperationAttr>(kind), total,
                  b.getAttr<ClusterAttr>(wave / plan.lanes, plan.lanes),
                  /*workgroup=*/false)
                  .getResult(0);
  Value shared =
      b.allocateShared({subgroups, int64_t(totals.size()), plan.lanes},
                       totals.front().getType());
  b.when(lane < plan.lanes, [&] {
    for (auto [number, total] : llvm::enumerate(totals))
      memref::StoreOp::create(b, total, shared,
                              {thread / wave, b.index(int64_t(number)), lane});
  });
  gpu::BarrierOp::create(b);
  b.when((thread < plan.lanes) & isWanted, [&] {
    use(b.iterate(b.index(1), b.index(subgroups), b.index(1), totals,
                  [&](Expression other, Tuple sums) {
                    for (auto [number, sum] : llvm::enumerate(sums))
                      sum =
                          combine(b, kind, sum,
                                  memref::LoadOp::create(
                                      b, shared,
                                      {other, b.index(int64_t(number)), lane}));
                    return sums;
                  }));
  });
}

static void launchShared(KernelBuilder &b, const WindowTiling &tiling,
                         const Partials *partials) {
  const WindowPlan &plan = tiling.plan;
  const Reduction &reduction = tiling.fusion.reductions.front();
  Box box(b, tiling, partials ? &partials->totals.front() : nullptr);
  Expression boxes = box.count(tiling.axes.kept),
             parts = partials ? b.of(partials->parts) : b.index(1);
  b.launch("window", {divideUp(boxes, plan.lanes), parts}, plan.threads, [&] {
    auto narrow = [&](Value index) { return b.of(box.narrow(index)); };
    int64_t sharers = plan.threads / plan.lanes;
    // Threads past the last box repeat it, so that all take part in each total.
    Expression thread = narrow(b.getThread()), count = narrow(boxes),
               number =
                   narrow(b.getWorkgroup()) * plan.lanes + thread % plan.lanes,
               part = narrow(b.getWorkgroup(gpu::Dimension::y));
    box.moveTo(number.apply<arith::MinUIOp>(count - 1), tiling.axes.kept);
    Expression first = part * sharers + thread / plan.lanes;
    Tuple own = Results(b, tiling, box)
                    .reducePart(reduction, first, narrow(parts) * sharers);
    combineThreads(b, plan, reduction.kind, own, number < count,
                   [&](ValueRange totals) {
                     Results results(b, tiling, box);
                     if (partials)
                       return results.storePartial(*partials, totals, part);
                     results.finish(reduction, totals);
                     results.store();
                   });
  });
}

void offload::launchWindowKernel(KernelBuilder &b, const WindowTiling &tiling,
                                 const Partials *partials) {
  const WindowPlan &plan = tiling.plan;
  if (plan.shares)
    return launchShared(b, tiling, partials);
  Box box(b, tiling, nullptr);
  // A workgroup takes a few channels at many places, whose windows overlap.
  int64_t channels = tiling.countChannelBoxes().value_or(1),
          lanes = plan.lanes == 0 ? channels : std::gcd(plan.lanes, channels),
          places = lanes == channels
                       ? 1
                       : std::max<int64_t>(plan.threads / lanes, 1);
  Expression boxes = box.count(tiling.axes.kept),
             all = divideUp(boxes, channels * places) * (channels * places);
  b.launch("window", {divideUp(all, plan.threads)}, plan.threads, [&] {
    auto narrow = [&](Value index) { return b.of(box.narrow(index)); };
    Expression number = narrow(b.getWorkgroup()) * plan.threads;
    number = number + narrow(b.getThread());
    if (places > 1) {
      Expression run = number / lanes, group = run / places;
      Expression place = group / (channels / lanes) * places;
      place = place + run % places;
      Expression first = group % (channels / lanes) * lanes;
      first = first + number % lanes;
      number = place * channels + first;
    }
    b.when(number < narrow(boxes), [&] {
      box.moveTo(number, tiling.axes.kept);
      Results results(b, tiling, box);
      for (const Reduction &reduction : tiling.fusion.reductions)
        results.reduce(reduction);
      results.store();
    });
  });
}
