//===- Kernel.cpp - A kernel that reduces rows ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Rows/Kernel.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Schedules/Rows/Online.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The vectors that a thread loads together, in a loop.
constexpr unsigned kUnrolled = 4;

std::string RowPlan::describe() const {
  return llvm::formatv(
      "{0} thread(s){1} share each {2}, and {3} {4} element(s) at a time{5}",
      threads,
      peers > 1 ? " in each of " + std::to_string(peers) + " workgroups" : "",
      isAcross ? "column" : "row",
      held ? "keep it in registers, loading" : "read it in a loop,",
      packet.width,
      rows > 1 ? ", for " + std::to_string(rows) + " rows together" : "");
}

Stages offload::findStages(const Fusion &fusion) {
  Stages stages;
  DenseMap<Operation *, size_t> numbers;
  for (const Reduction &reduction : fusion.reductions) {
    size_t number = 0;
    for (Value value : fusion.getSlice(fusion.getOperands(reduction.op)))
      if (auto earlier = numbers.find(value.getDefiningOp());
          earlier != numbers.end())
        number = std::max(number, earlier->second + 1);
    numbers[reduction.op] = number;
    stages.resize(std::max(stages.size(), number + 1));
    stages[number].push_back(&reduction);
  }
  return stages;
}

RowAxes::RowAxes(const Fusion &fusion) {
  const Access *largest = &fusion.outputs.front();
  auto weigh = [&](const Access &access) {
    return std::pair(bool(getAxes(access.axes) & fusion.reduced),
                     access.axes.size() - access.lookups.size());
  };
  for (ArrayRef<Access> reads :
       {ArrayRef(fusion.gathers), ArrayRef(fusion.inputs)})
    for (const Access &input : llvm::reverse(reads))
      if (weigh(input) >= weigh(*largest))
        largest = &input;
  kept = orderAllAxes(*largest, fusion.kept);
  reduced = orderAllAxes(*largest, fusion.reduced);
  isAcross = findContiguousAxis(*largest, fusion.kept) != kNoAxis;
}

namespace {
class RowKernel {
public:
  /// Starts the loads of the thread's row number `turn`, among those of the
  /// workgroup's `group`.
  RowKernel(KernelBuilder &b, const Fusion &fusion, const RowAxes &axes,
            const RowPlan &schedule, const Partials *partials, Expression group,
            unsigned turn);

  void build(size_t stage);
  /// Adds the row's terms to `sums`, which has each column for each vector
  /// held.
  void addToColumns(const Fusion &columns, MutableArrayRef<Value> sums);

private:
  using Reductions = ArrayRef<const Reduction *>;
  /// Some vectors of the row, and whether each lies inside it.
  struct Steps {
    std::deque<Point> points;
    Tuple conditions;
  };

  Packet getPacket(bool ofRows) const {
    return ofRows == schedule.isAcross ? schedule.packet : Packet();
  }
  void addSteps(Steps &steps, Expression first, unsigned count, bool isExact);
  Tuple forEachStep(ValueRange start, function_ref<Tuple(Steps &, Tuple)> body);
  Tuple getIdentities(Reductions reductions, Packet packet);
  Tuple accumulate(Reductions reductions, OnlineSum *online = nullptr);
  Value finishOnline(const Reduction *sum, OnlineSum &online);
  Tuple merge(Reductions reductions);
  Value combinePeers(Kind kind, Value own);
  Value combineThreads(Kind kind, Value own);
  const Access &getPartial(const Reduction *reduction) const {
    return partials->totals[reduction - fusion.reductions.begin()];
  }
  void storeResults();

  KernelBuilder &b;
  const Fusion &fusion;
  const RowAxes &axes;
  const RowPlan &schedule;
  const Partials *partials;
  /// The thread's place within its row's threads, and among the rows of its
  /// workgroup; its row's part, and its row's vectors.
  Expression along, across, part, length, isRow;
  Point root;
  std::unique_ptr<Point> row;
  Steps held;
};
} // namespace

static Expression countRows(KernelBuilder &b, const Fusion &fusion,
                            const RowPlan &schedule) {
  return b.getSize(fusion.getSize(fusion.kept)) /
         (schedule.isAcross ? schedule.packet.width : 1);
}

RowKernel::RowKernel(KernelBuilder &b, const Fusion &fusion,
                     const RowAxes &axes, const RowPlan &schedule,
                     const Partials *partials, Expression group, unsigned turn)
    : b(b), fusion(fusion), axes(axes), schedule(schedule), partials(partials),
      root(b, fusion) {
  unsigned rows = schedule.block / schedule.threads;
  Expression thread = b.getThread();
  along = rows == 1           ? thread
          : schedule.isAcross ? thread / rows
                              : thread % schedule.threads;
  across = rows == 1           ? b.index(0)
           : schedule.isAcross ? thread % rows
                               : thread / schedule.threads;
  if (schedule.peers > 1)
    along = b.getWorkgroup() % schedule.peers * schedule.threads + along;
  part = partials ? b.getWorkgroup(gpu::Dimension::y) : b.index(0);
  Size elements = fusion.getSize(fusion.reduced);
  length = b.getSize(elements) / getPacket(false).width;

  // Threads past the last row repeat it, so that all take part in each total.
  Expression number =
      group * schedule.getRowsOfWorkgroup() + across + turn * rows;
  isRow = b.truth(true);
  if (!fusion.getSize(fusion.kept)
           .isMultipleOf(schedule.getRowsOfWorkgroup() *
                         getPacket(true).width)) {
    isRow = number < countRows(b, fusion, schedule);
    number = number.apply<arith::MinUIOp>(countRows(b, fusion, schedule) - 1);
  }
  Tuple place;
  b.delinearize(fusion, number, axes.kept, getPacket(true), place);
  row = std::make_unique<Point>(root, fusion.kept, place, getPacket(true));
  int64_t whole = elements.getConstant().value_or(0) /
                  (getPacket(false).width * schedule.getSharers());
  for (unsigned step : llvm::seq(schedule.held))
    addSteps(held, along + step * schedule.getSharers(), 1, step < whole);
  // What only the results need is loaded now too, if it takes few registers.
  constexpr unsigned kMostEarlyBytes = 48;
  for (const Access &input : fusion.inputs)
    if (schedule.rows > 1 ||
        (schedule.held * schedule.packet.width * getElementBytes(input) <=
             kMostEarlyBytes &&
         schedule.packet.width > 1))
      for (Point &point : held.points)
        point.get(input.element);
}

void RowKernel::addSteps(Steps &steps, Expression first, unsigned count,
                         bool isExact) {
  for (unsigned step : llvm::seq(count)) {
    Expression number = first + step * schedule.getSharers();
    bool isInside = isExact || (step == 0 && count > 1);
    steps.conditions.push_back(isInside ? b.truth(true) : number < length);
    Tuple place;
    b.delinearize(fusion,
                  isInside ? number : number.apply<arith::MinUIOp>(length - 1),
                  axes.reduced, getPacket(false), place);
    steps.points.emplace_back(*row, fusion.reduced, place, getPacket(false));
  }
}

Tuple RowKernel::forEachStep(ValueRange start,
                             function_ref<Tuple(Steps &, Tuple)> body) {
  if (schedule.held != 0)
    return body(held, start);
  unsigned stride = schedule.getSharers() * kUnrolled;
  bool isExact = fusion.getSize(fusion.reduced)
                     .isMultipleOf(stride * getPacket(false).width);
  Expression parts = partials ? b.of(partials->parts) : b.index(1);
  return b.iterate(part * stride + along, length, parts * stride, start,
                   [&](Expression first, Tuple olds) {
                     Steps steps;
                     addSteps(steps, first, kUnrolled, isExact);
                     return body(steps, olds);
                   });
}

Tuple RowKernel::getIdentities(Reductions reductions, Packet packet) {
  return llvm::map_to_vector<2>(reductions, [&](const Reduction *reduction) {
    Type type = widenFloat(reduction->term.getType());
    if (partials)
      type = getElementTypeOrSelf(getPartial(reduction).view.memref);
    return getIdentity(b, reduction->kind,
                       packet.width == 1 ? type
                                         : VectorType::get(packet.width, type));
  });
}

/// Combines the elements of `vector` in pairs.
static Value combineElements(KernelBuilder &b, Kind kind, Value vector) {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  Tuple parts(vector::ToElementsOp::create(b, vector).getElements());
  for (unsigned half = parts.size() / 2; half > 0; half /= 2)
    for (unsigned slot : llvm::seq(half))
      parts[slot] = combine(b, kind, parts[slot], parts[slot + half]);
  return parts.front();
}

Value RowKernel::combinePeers(Kind kind, Value own) {
  if (schedule.peers == 1)
    return own;
  return combineElements(
      b, kind,
      PeerGatherOp::create(b, VectorType::get(schedule.peers, own.getType()),
                           own));
}

/// Gives each of a row's threads the total of all.
Value RowKernel::combineThreads(Kind kind, Value own) {
  unsigned wave = b.target.getWaveSize(), threads = schedule.threads,
           rows = schedule.block / threads,
           stride = schedule.isAcross ? rows : 1,
           together = std::clamp(wave / stride, 1U, threads);
  auto reduce = [&](ClusterAttr cluster) {
    return ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(kind), own,
                            cluster, /*workgroup=*/!cluster)
        .getResult(0);
  };
  if (rows == 1 && threads > wave)
    return combinePeers(kind, reduce({}));
  if (together > 1)
    own = reduce(b.getAttr<ClusterAttr>(together, stride));
  if (together == threads)
    return own;
  Value shared = b.allocateShared({threads / together, rows}, own.getType());
  b.when(along % together == 0, [&] {
    memref::StoreOp::create(b, own, shared, {along / together, across});
  });
  gpu::BarrierOp::create(b);
  Value total;
  for (unsigned number : llvm::seq(threads / together)) {
    Value next = memref::LoadOp::create(b, shared, {b.index(number), across});
    total = total ? combine(b, kind, total, next) : next;
  }
  return total;
}

/// The totals of this thread's part of the row.
Tuple RowKernel::accumulate(Reductions reductions, OnlineSum *online) {
  Tuple identities = getIdentities(reductions, schedule.packet);
  Tuple start = identities;
  if (online)
    start.append(online->start(b, schedule.packet));
  Tuple totals = forEachStep(start, [&](Steps &steps, Tuple sums) {
    if (online)
      online->add(steps.points, steps.conditions,
                  MutableArrayRef(sums).drop_front(reductions.size()));
    for (auto [point, isInside] :
         llvm::zip_equal(steps.points, steps.conditions))
      for (auto [reduction, sum, identity] :
           llvm::zip(reductions, sums, identities)) {
        Kind kind = reduction->kind;
        Expression term = b.of(b.broadcast(
            convertTo(b, point.get(reduction->term), getElementTypeOrSelf(sum)),
            schedule.packet));
        if (!isIdempotent(kind))
          term = b.of(identity).unless(b.of(isInside), term);
        sum = sum == identity ? Value(term) : combine(b, kind, sum, term);
      }
    return sums;
  });
  if (online)
    online->finish(ArrayRef(totals).drop_front(reductions.size()));
  totals.truncate(reductions.size());
  for (auto [reduction, total] : llvm::zip_equal(reductions, totals))
    if (!schedule.isAcross)
      total = combineElements(b, reduction->kind, total);
  return totals;
}

/// This thread's part of `sum`.
Value RowKernel::finishOnline(const Reduction *sum, OnlineSum &online) {
  Value own = online.get(*row), all = combineElements(b, sum->kind, own);
  return b
      .choose(
          b.of(all).abs() < HUGE_VAL,
          [&] { return Tuple{schedule.isAcross ? own : all}; },
          [&] { return accumulate(sum); })
      .front();
}

/// The totals of this thread's share of the row's parts.
Tuple RowKernel::merge(Reductions reductions) {
  return b.iterate(
      along, partials->parts, b.index(schedule.threads),
      getIdentities(reductions, row->packet),
      [&](Expression other, Tuple sums) {
        Tuple place = row->place;
        place.push_back(other);
        for (auto [reduction, sum] : llvm::zip_equal(reductions, sums))
          sum = combine(b, reduction->kind, sum,
                        b.load(getPartial(reduction), place, row->packet));
        return sums;
      });
}

void RowKernel::storeResults() {
  SmallVector<const Access *> ofRows, ofElements;
  for (const Access &output : fusion.outputs)
    (getAxes(output.axes) & fusion.reduced ? ofElements : ofRows)
        .push_back(&output);
  auto store = [&](Point &point, ArrayRef<const Access *> outputs,
                   Value condition) {
    b.when(condition, [&] {
      for (const Access *output : outputs)
        point.store(*output);
    });
  };
  if (!ofElements.empty())
    forEachStep({}, [&](Steps &steps, Tuple) {
      for (Point &point : steps.points)
        for (const Access *output : ofElements)
          point.get(output->element);
      for (auto [point, isInside] :
           llvm::zip_equal(steps.points, steps.conditions))
        store(point, ofElements, isRow & isInside);
      return Tuple();
    });
  if (!ofRows.empty())
    store(*row, ofRows, isRow & ((along | part) == 0));
}

void RowKernel::build(size_t own) {
  Stages stages = findStages(fusion);
  std::optional<OnlineSum> online;
  if (schedule.held == 0 && !partials && stages.size() > 1 &&
      stages[1].size() == 1)
    online = OnlineSum::match(fusion, *stages[1].front());
  for (auto [stage, reductions] : llvm::enumerate(stages)) {
    Tuple totals;
    if (online && stage == 1)
      totals = {finishOnline(reductions.front(), *online)};
    else if (partials && stage < own)
      totals = merge(reductions);
    else
      totals =
          accumulate(reductions, online && stage == 0 ? &*online : nullptr);
    for (auto [reduction, total] : llvm::zip_equal(reductions, totals))
      total = combineThreads(reduction->kind, total);
    if (partials && stage == own) {
      Tuple place = row->place;
      place.push_back(part);
      return b.when(isRow & (along == 0), [&, &reductions = reductions] {
        for (auto [reduction, total] : llvm::zip_equal(reductions, totals))
          b.store(getPartial(reduction), total, place, row->packet);
      });
    }
    for (auto [reduction, total] : llvm::zip_equal(reductions, totals))
      row->finish(*reduction, total);
  }
  storeResults();
}

void RowKernel::addToColumns(const Fusion &columns,
                             MutableArrayRef<Value> sums) {
  Value *sum = sums.begin();
  for (Point &point : held.points)
    for (const Reduction &column : columns.reductions) {
      Value term = b.broadcast(
          convertTo(b, point.get(column.term), getElementTypeOrSelf(*sum)),
          schedule.packet);
      *sum = b.of(*sum).unless(isRow, combine(b, column.kind, *sum, term));
      ++sum;
    }
}

void offload::launchRowsWithColumns(KernelBuilder &b, const Fusion &fusion,
                                    const RowAxes &axes,
                                    const RowPlan &schedule,
                                    const Fusion &columns,
                                    const Partials &partials) {
  Packet packet = schedule.packet;
  Expression groups = divideUp(countRows(b, fusion, schedule), schedule.rows),
             length = b.getSize(fusion.getSize(fusion.reduced)) / packet.width;
  b.launch("cross", {partials.parts}, schedule.block, [&] {
    Tuple sums;
    for (unsigned step = 0; step < schedule.held; ++step)
      for (const Reduction &column : columns.reductions)
        sums.push_back(b.broadcast(
            getIdentity(b, column.kind, widenFloat(column.term.getType())),
            packet));
    sums = b.iterate(b.getWorkgroup(), groups, partials.parts, sums,
                     [&](Expression group, Tuple olds) {
                       std::deque<RowKernel> turns;
                       for (unsigned turn : llvm::seq(schedule.rows))
                         turns.emplace_back(b, fusion, axes, schedule, nullptr,
                                            group, turn);
                       // No store comes before the loads of the terms, which it
                       // could spoil.
                       for (RowKernel &turn : turns)
                         turn.addToColumns(columns, olds);
                       for (RowKernel &turn : turns)
                         turn.build(0);
                       return olds;
                     });
    for (unsigned step : llvm::seq(schedule.held)) {
      Expression number = b.getThread() + step * schedule.threads;
      b.when(number < length, [&] {
        Tuple place;
        b.delinearize(fusion, number, axes.reduced, packet, place);
        place.push_back(b.getWorkgroup());
        for (auto [own, total] : llvm::enumerate(partials.totals))
          b.store(total, sums[step * partials.totals.size() + own], place,
                  packet);
      });
    }
  });
}

void offload::launchRowKernel(KernelBuilder &b, const Fusion &fusion,
                              const RowAxes &axes, const RowPlan &schedule,
                              const Partials *partials, size_t stage) {
  bool onlyMerges = partials && stage == findStages(fusion).size() &&
                    !fusion.storesReducedAxes();
  Value groups =
      divideUp(countRows(b, fusion, schedule), schedule.getRowsOfWorkgroup()) *
      schedule.peers;
  b.launch(onlyMerges          ? "merge"
           : schedule.isAcross ? "columns"
                               : "rows",
           {groups, partials && !onlyMerges ? partials->parts : Value(),
            schedule.peers},
           schedule.block, [&] {
             std::deque<RowKernel> turns;
             for (unsigned turn : llvm::seq(schedule.rows))
               turns.emplace_back(b, fusion, axes, schedule, partials,
                                  b.getWorkgroup() / schedule.peers, turn);
             for (RowKernel &turn : turns)
               turn.build(stage);
           });
}
