//===- Selection.cpp - Finds the first k of a long row --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A subgroup streams through a stretch of a row, and queues the entries that
// lie under its bound. When the queue is full, it searches for the bound that
// keeps just k of them. So most entries cost one comparison. Further launches
// do the same with what the stretches have kept, until one is left, which is
// sorted.

#include "Offload/Emit/Exchanges.h"
#include "Offload/Schedules/Sort/Entries.h"
#include "Target/Rates.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The entries that a lane takes at a time.
constexpr unsigned kEach = 8;
/// A stretch has at least this many times k, so each launch leaves that much
/// less.
constexpr int64_t kLeastGain = 8;
/// After this many launches, whatever is left is one stretch.
constexpr unsigned kMostLevels = 4;

namespace {
class Selection {
public:
  Selection(KernelBuilder &b, const Entries &entries, unsigned width)
      : b(b), entries(entries), width(width), wave(b.target.getWaveSize()),
        each(std::max(kEach, width)), wanted(entries.wanted.factor) {}

  /// Of `length` entries for each row: the inputs, or else those in `source`.
  void launch(Value source, Expression length, unsigned level);

private:
  Expression append(const Tuple &own, Value bound, Expression count);
  Tuple loadQueue(unsigned slots, Value count);
  Expression findBound(const Tuple &own);
  Tuple select(Entries::Row &row, Value source, Expression length,
               Expression first, Expression end);

  KernelBuilder &b;
  const Entries &entries;
  unsigned width, wave, each, wanted;
  Value queue;
};
} // namespace

/// Gives the new length of the queue.
Expression Selection::append(const Tuple &own, Value bound, Expression count) {
  Expression passed = count.of(0);
  for (Value entry : own)
    passed = passed + (b.of(entry) < bound).toI32();
  Expression next = sumBefore(b, passed) + count;
  for (Value entry : own) {
    Expression passes = b.of(entry) < bound;
    b.when(passes, [&] {
      memref::StoreOp::create(b, entry, queue, Value(next.toIndex()));
    });
    next = next + passes.toI32();
  }
  return reduceLanes(b, Kind::ADD, passed) + count;
}

Tuple Selection::loadQueue(unsigned slots, Value count) {
  gpu::BarrierOp::create(b);
  Tuple own =
      llvm::map_to_vector<2>(llvm::seq(slots), [&](unsigned slot) -> Value {
        Expression index = b.getThread() + slot * wave;
        return entries.getNone().unless(
            index.toI32() < count,
            Value(memref::LoadOp::create(b, queue, Value(index))));
      });
  gpu::BarrierOp::create(b);
  return own;
}

/// A number that exactly k of the subgroup's entries are less than.
Expression Selection::findBound(const Tuple &own) {
  // One more makes none the least.
  Expression low = b.of(own.front()), high = low + 1;
  for (Value entry : llvm::drop_begin(own)) {
    low = low.apply<arith::MinUIOp>(entry);
    high = high.apply<arith::MaxUIOp>(b.of(entry) + 1);
  }
  Tuple range = {reduceLanes(b, Kind::MINUI, low),
                 reduceLanes(b, Kind::MAXUI, high)};
  return b.of(b.repeat(range, [&](Tuple &x) -> Value {
    Expression middle = ((b.of(x[1]) - x[0]) >> 1) + x[0],
               count = b.getThread().toI32().of(0);
    for (Value entry : own)
      count = count + (b.of(entry) < middle).toI32();
    count = reduceLanes(b, Kind::ADD, count);
    x = {b.of(x[0]).unless(count < wanted, middle),
         middle.unless(count < wanted, x[1])};
    return count != wanted;
  })[1]);
}

/// Gives the lane's share of the first k from `first` to `end`.
Tuple Selection::select(Entries::Row &row, Value source, Expression length,
                        Expression first, Expression end) {
  unsigned step = each * wave, full = llvm::alignTo(2 * wanted, wave),
           room = llvm::alignTo(
               std::min<int64_t>(
                   full + step,
                   getConstantIntValue(Value(length)).value_or(INT_MAX)),
               wave);
  queue = b.allocateShared({room}, entries.type);
  Expression lane = b.getThread();
  auto load = [&](Expression start) {
    Tuple own;
    while (own.size() < each && !source)
      own.append(
          entries.load(row, start + own.size() * wave + lane * width, width));
    while (own.size() < each) {
      Expression index = start + own.size() * wave + lane;
      Value place =
          row.number * length + index.apply<arith::MinUIOp>(length - 1);
      own.push_back(entries.getNone().unless(
          index < length, Value(memref::LoadOp::create(b, source, place))));
    }
    return own;
  };
  auto takeStep = [&](Expression start, const Tuple &x) {
    Tuple own = load(start);
    Expression bound = b.of(x[0]), passes = b.truth(false);
    for (Value entry : own)
      passes = (b.of(entry) < bound) | passes;
    Expression count = b.of(b.choose(
        AnyOp::create(b, passes, ClusterAttr()),
        [&] { return Tuple{append(own, bound, b.of(x[1]))}; },
        [&] { return Tuple{x[1]}; })[0]);
    return b.choose(
        count > count.of(wanted).unless(start + step < end, full),
        [&] {
          Tuple all = loadQueue(room / wave, count);
          Value tighter = findBound(all);
          return Tuple{tighter, append(all, tighter, count.of(0))};
        },
        [&] { return Tuple{bound, count}; });
  };
  Tuple last = b.iterate(first, end, b.index(step),
                         {entries.getNone(), lane.toI32().of(0)}, takeStep);
  return loadQueue(llvm::divideCeil(wanted, wave), last[1]);
}

void Selection::launch(Value source, Expression length, unsigned level) {
  Expression rows = b.getSize(entries.rows);
  // A subgroup alone cannot hide the time that its loads take.
  int64_t subgroups = getRates(b.target).multiprocessors * 32,
          least = std::max<int64_t>(kLeastGain * wanted, 4 * each * wave);
  Expression sharers = (b.index(subgroups) / rows.apply<arith::MaxUIOp>(1))
                           .apply<arith::MaxUIOp>(1),
             stretch = divideUp((length / sharers).apply<arith::MaxUIOp>(least),
                                each * wave) *
                       (each * wave),
             stretches =
                 (length + stretch - 1) / stretch.apply<arith::MaxUIOp>(1);
  auto finish = [&] {
    b.launch("top", {rows}, wave, [&] {
      Entries::Row row(b, entries, b.getWorkgroup());
      entries.sortAndStore(
          row, select(row, source, b.of(length), b.index(0), length), wave);
    });
  };
  if (level + 1 == kMostLevels)
    return finish();
  auto narrow = [&] {
    Value kept = b.allocateGlobal(rows * stretches * wanted, entries.type);
    b.launch("select", {rows * stretches}, wave, [&] {
      Expression task = b.getWorkgroup(), first = task % stretches * stretch;
      Entries::Row row(b, entries, task / stretches);
      for (auto [slot, entry] : llvm::enumerate(
               select(row, source, length, first,
                      (first + stretch).apply<arith::MinUIOp>(length)))) {
        Expression index = b.getThread() + slot * wave;
        b.when(index < wanted, [&, entry = entry] {
          memref::StoreOp::create(b, entry, kept, Value(task * wanted + index));
        });
      }
    });
    launch(kept, stretches * wanted, level + 1);
  };
  b.when((sharers > 1) & (length > least + least / 2), narrow, finish);
}

void offload::launchSelection(KernelBuilder &b, const Entries &entries,
                              unsigned width) {
  Selection(b, entries, width).launch({}, b.getSize(entries.length), 0);
}
