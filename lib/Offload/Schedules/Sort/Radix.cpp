//===- Radix.cpp - Sorts by one digit after another -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each pass orders a tile by 8 bits of its keys, the lowest first, and keeps
// the order of equal digits. In a long row, each tile then asks those before it
// how many of each digit they have, so that a pass reads and writes its row
// once.

#include "Offload/Emit/Exchanges.h"
#include "Offload/Schedules/Sort/Entries.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kDigitBits = 8, kDigits = 1 << kDigitBits;
static_assert(kDigits == kRadixThreads, "each digit has a thread");

namespace {
class RadixSort {
public:
  RadixSort(KernelBuilder &b, const Entries &entries, unsigned slots)
      : b(b), entries(entries), slots(slots), wave(b.target.getWaveSize()),
        passes(llvm::divideCeil(entries.keyBits, kDigitBits)),
        size(slots * kRadixThreads) {}

  void launchForTiles();
  void launchLinked();

private:
  Expression getDigit(Value entry, Expression pass) const {
    Expression shift =
        (pass * kDigitBits + entries.indexBits).resize(entries.type);
    return (b.of(entry) >> shift).toI32() & (kDigits - 1);
  }
  /// A subgroup holds a stretch of the tile.
  Expression getIndex(unsigned slot) const {
    Expression thread = b.getThread();
    return thread / wave * (wave * slots) + thread % wave + slot * wave;
  }
  Expression load(Value memory, Value index) const {
    return b.of(memref::LoadOp::create(b, memory, index));
  }
  Tuple loadTile(Entries::Row &row, Expression first);
  Expression rankInSubgroup(Value counters, Expression digit);
  /// Leaves `own` in `tile`, ordered by their digits. Gives where the thread's
  /// digit starts there, and how often it occurs, which `onCount` learns early.
  std::pair<Expression, Expression>
  order(const Tuple &own, Expression pass, Value tile,
        function_ref<void(Expression)> onCount = nullptr);
  void launchCounts();
  Expression countBefore(Expression slot, Expression tile, Expression count,
                         Expression totals);
  void launchPass(Expression pass, bool isFirst, bool isLast);

  KernelBuilder &b;
  const Entries &entries;
  unsigned slots, wave, passes;
  /// The entries of a tile.
  unsigned size;
  /// On the host, for a linked sort: the tiles of a row, and of all.
  Expression tiles, tasks;
  /// It has a ticket for each pass. Then come the counts of each pass, row and
  /// digit, and then a word for each pass, tile and digit.
  std::unique_ptr<Board> board;
  /// The entries between two passes, in two halves that take turns.
  Value buffer;
};
} // namespace

Tuple RadixSort::loadTile(Entries::Row &row, Expression first) {
  Tuple own;
  for (unsigned slot : llvm::seq(slots))
    own.append(entries.load(row, getIndex(slot) + first));
  return own;
}

/// How many entries of this digit the subgroup has had before this lane's.
Expression RadixSort::rankInSubgroup(Value counters, Expression digit) {
  Type mask = b.getIntegerType(wave);
  // NVIDIA's own instruction for this takes a turn for each distinct value.
  Expression others;
  for (unsigned bit : llvm::seq(std::min(kDigitBits, entries.keyBits + 1))) {
    Expression isSet = (digit & (1 << bit)) != 0,
               set =
                   b.of(BallotOp::create(b, isSet, ClusterAttr())).resize(mask);
    set = set ^ set.of(0).unless(isSet, -1);
    others = bit == 0 ? set : others | set;
  }
  Expression peers = others ^ -1, lane = b.getThread() % wave,
             below = (peers.of(1) << lane.resize(mask)) - 1,
             before = (peers & below).apply<math::CtPopOp>().toI32();
  Value old = b.choose(
      before == 0,
      [&] {
        Value count = peers.apply<math::CtPopOp>().toI32(),
              index = b.getThread() / wave * kDigits + digit.toIndex();
        return Tuple{AtomicAddOp::create(
            b, count.getType(), count, counters, index, /*acquire=*/false,
            /*release=*/false, /*workgroup=*/true)};
      },
      [&] { return Tuple{before}; })[0];
  return before +
         ShuffleOp::create(b, ShuffleMode::IDX, old,
                           peers.apply<math::CountTrailingZerosOp>().toI32(),
                           /*uniform=*/false, ClusterAttr())
             .getResult();
}

std::pair<Expression, Expression>
RadixSort::order(const Tuple &own, Expression pass, Value tile,
                 function_ref<void(Expression)> onCount) {
  unsigned subgroups = kRadixThreads / wave;
  Value counters = b.allocateShared({subgroups * kDigits}, b.getI32Type());
  Expression thread = b.getThread(), count = thread.toI32().of(0);
  auto locate = [&](unsigned subgroup) -> Value {
    return thread + subgroup * kDigits;
  };
  for (unsigned subgroup : llvm::seq(subgroups))
    memref::StoreOp::create(b, count, counters, locate(subgroup));
  gpu::BarrierOp::create(b);
  auto ranks = llvm::map_to_vector(own, [&](Value entry) {
    return rankInSubgroup(counters, getDigit(entry, pass));
  });
  gpu::BarrierOp::create(b);
  Tuple earlier;
  for (unsigned subgroup : llvm::seq(subgroups)) {
    earlier.push_back(count);
    count = count + load(counters, locate(subgroup));
  }
  if (onCount)
    onCount(count);
  Expression start = sumBefore(b, count, /*inWorkgroup=*/true);
  for (auto [subgroup, before] : llvm::enumerate(earlier))
    memref::StoreOp::create(b, start + before, counters, locate(subgroup));
  gpu::BarrierOp::create(b);
  for (auto [entry, rank] : llvm::zip_equal(own, ranks))
    rank = rank + load(counters, thread / wave * kDigits +
                                     getDigit(entry, pass).toIndex());
  for (auto [entry, rank] : llvm::zip_equal(own, ranks))
    memref::StoreOp::create(b, entry, tile, Value(rank.toIndex()));
  return {start, count};
}

void RadixSort::launchForTiles() {
  b.launch("sort", {b.getSize(entries.rows)}, kRadixThreads, [&] {
    Entries::Row row(b, entries, b.getWorkgroup());
    Value tile = b.allocateShared({size}, entries.type);
    Tuple ranks =
        llvm::map_to_vector<2>(llvm::seq(slots), [&](unsigned slot) -> Value {
          return getIndex(slot);
        });
    Tuple sorted = b.iterate(
        b.index(0), b.index(passes), b.index(1), loadTile(row, b.index(0)),
        [&](Expression pass, const Tuple &own) {
          order(own, pass, tile);
          gpu::BarrierOp::create(b);
          return llvm::map_to_vector<2>(
              ranks, [&](Value index) -> Value { return load(tile, index); });
        });
    entries.store(row, sorted, ranks);
  });
}

void RadixSort::launchCounts() {
  b.launch("digits", {tasks}, kRadixThreads, [&] {
    Expression task = b.getWorkgroup(), thread = b.getThread(),
               first = task % tiles * size, zero = thread.toI32().of(0);
    Entries::Row row(b, entries, task / tiles);
    Value counts = b.allocateShared({passes * kDigits}, b.getI32Type());
    for (unsigned pass : llvm::seq(passes))
      memref::StoreOp::create(b, zero, counts, Value(thread + pass * kDigits));
    Tuple own = loadTile(row, first);
    gpu::BarrierOp::create(b);
    // What stands for no entry has the last digit, whose count moves nothing.
    for (Value entry : own)
      for (unsigned pass : llvm::seq(passes))
        AtomicAddOp::create(
            b, b.getI32Type(), zero.of(1), counts,
            Value(getDigit(entry, b.index(pass)).toIndex() + pass * kDigits),
            /*acquire=*/false, /*release=*/false, /*workgroup=*/true);
    gpu::BarrierOp::create(b);
    for (unsigned pass : llvm::seq(passes)) {
      Expression count = load(counts, thread + pass * kDigits);
      Value index = (b.getSize(entries.rows) * pass + task / tiles) * kDigits +
                    thread + kDigits;
      b.when(count != 0, [&] {
        AtomicAddOp::create(b, b.getI32Type(), count, board->memory, index);
      });
    }
  });
}

/// Where the tile's entries of the thread's digit start in the row. A word
/// holds one more than a tile's own count, or with its top bit where the next
/// tile starts.
Expression RadixSort::countBefore(Expression slot, Expression tile,
                                  Expression count, Expression totals) {
  auto askEarlier = [&](Tuple &x) -> Value {
    x[1] = b.of(x[1]) - kDigits;
    Expression word = board->await(x[1])[0], isPartial = word < INT32_MIN;
    x[0] = (word & INT32_MAX).unless(isPartial, word - 1) + x[0];
    return isPartial;
  };
  Expression start = b.of(b.choose(
      tile == 0,
      [&] {
        return Tuple{
            sumBefore(b, load(board->memory, totals), /*inWorkgroup=*/true)};
      },
      [&] { return Tuple{b.repeat({count.of(0), slot}, askEarlier)[0]}; })[0]);
  board->post(slot, (start + count) | INT32_MIN);
  return start;
}

void RadixSort::launchPass(Expression pass, bool isFirst, bool isLast) {
  b.launch("sort", {tasks}, kRadixThreads, [&] {
    Expression task = board->takeTicket(pass), thread = b.getThread(),
               rows = b.getSize(entries.rows),
               length = b.getSize(entries.length), number = task / tiles,
               tile = task % tiles, first = tile * size,
               slot =
                   (rows * passes + pass * tasks + task + 1) * kDigits + thread;
    Entries::Row row(b, entries, number);
    auto locate = [&](Expression half, Expression index) -> Value {
      return (half % 2 * rows + number) * length + index;
    };
    Tuple own = isFirst ? loadTile(row, first) : Tuple();
    while (own.size() < slots) {
      Expression index = getIndex(own.size()) + first;
      own.push_back(entries.getNone().unless(
          index < length,
          load(buffer,
               locate(pass - 1, index.apply<arith::MinUIOp>(length - 1)))));
    }
    Value sorted = b.allocateShared({size}, entries.type),
          shifts = b.allocateShared({kDigits}, b.getI32Type());
    auto [start, count] = order(own, pass, sorted, [&](Expression known) {
      b.when(tile != 0, [&] { board->post(slot, known + 1); });
    });
    Expression totals = (pass * rows + number + 1) * kDigits + thread;
    memref::StoreOp::create(b, countBefore(slot, tile, count, totals) - start,
                            shifts, Value(thread));
    gpu::BarrierOp::create(b);
    Tuple ranks;
    for (auto [step, entry] : llvm::enumerate(own)) {
      Expression index = thread + step * kRadixThreads;
      entry = load(sorted, index);
      Expression rank =
          load(shifts, getDigit(entry, pass).toIndex()) + index.toI32();
      ranks.push_back(length.unless(index + first < length, rank.toIndex()));
    }
    if (isLast)
      return entries.store(row, own, ranks);
    for (auto [entry, rank] : llvm::zip_equal(own, ranks))
      b.when(b.of(rank) < length, [&, entry = entry, rank = rank] {
        memref::StoreOp::create(b, entry, buffer, locate(pass, b.of(rank)));
      });
  });
}

void RadixSort::launchLinked() {
  Expression rows = b.getSize(entries.rows), length = b.getSize(entries.length);
  tiles = divideUp(length, size);
  tasks = rows * tiles;
  board = std::make_unique<Board>(b, ((rows + tasks) * passes + 1) * kDigits,
                                  b.getI32Type());
  if (passes > 1)
    buffer = b.allocateGlobal(rows * length * std::min(passes - 1, 2U),
                              entries.type);
  launchCounts();
  launchPass(b.index(0), /*isFirst=*/true, passes == 1);
  if (passes > 2)
    b.iterate(b.index(1), b.index(passes - 1), b.index(1), {},
              [&](Expression pass, const Tuple &) {
                return launchPass(pass, false, false), Tuple();
              });
  if (passes > 1)
    launchPass(b.index(passes - 1), false, /*isLast=*/true);
}

void offload::launchRadixSort(KernelBuilder &b, const Entries &entries,
                              unsigned slots, bool linked) {
  RadixSort sort(b, entries, slots);
  linked ? sort.launchLinked() : sort.launchForTiles();
}
