//===- Merges.cpp - Sorts with any comparator -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each launch merges runs into runs of twice the length. Only indices move. A
// thread searches for the one that comes to its place, so even a comparator
// that is no order leads to none outside the row.

#include "Offload/Schedules/Sort/Entries.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kThreads = 256;

static Tuple loadKeys(const Entries &entries, Entries::Row &row, Value origin) {
  Point point(row.point, getAxes(entries.axis),
              Tuple(entries.fusion.sizes.size(), origin));
  return llvm::map_to_vector<2>(fuse::RankOp(entries.op).getKeys(),
                                [&](Value key) { return point.get(key); });
}

static Expression precedes(const Entries &entries, Entries::Row &row,
                           Value left, Value right) {
  Tuple both = loadKeys(entries, row, left);
  both.append(loadKeys(entries, row, right));
  Region &comparator = entries.op->getRegion(0);
  Expression forth = row.root.b.of(row.root.run(comparator, both)[0]);
  std::rotate(both.begin(), both.begin() + both.size() / 2, both.end());
  return forth & !row.root.b.of(row.root.run(comparator, both)[0]);
}

/// The origin that comes to `index`, once the runs of `run` have been merged.
static Value merge(const Entries &entries, Entries::Row &row, Expression index,
                   Expression run, function_ref<Value(Expression)> getOrigin) {
  KernelBuilder &b = row.root.b;
  Expression length = b.getSize(entries.length), start = index & (run * -2),
             middle = (start + run).apply<arith::MinUIOp>(length),
             end = (middle + run).apply<arith::MinUIOp>(length);
  // If the first run has given all before `own`, the second is at `other`.
  auto getOther = [&](Expression own) { return middle + index - own; };
  auto secondWins = [&](Expression own, Expression other) {
    return precedes(entries, row, getOrigin(other), getOrigin(own));
  };
  Expression most = middle.apply<arith::MinUIOp>(index),
             least = (index + middle).apply<arith::MaxUIOp>(start + end) - end;
  Expression own = b.of(b.repeat({least, most}, [&](Tuple &x) -> Value {
    Expression guess = (b.of(x[0]) + x[1]) / 2, isOpen = b.of(x[0]) < x[1],
               isBeyond = secondWins(guess, getOther(guess) - 1) | !isOpen;
    x = {(guess + 1).unless(isBeyond, x[0]),
         b.of(x[1]).unless(isBeyond, guess)};
    return b.of(x[0]) < x[1];
  })[0]);
  Expression other = getOther(own);
  return getOrigin(own.unless(
      (own == middle) | ((other < end) & secondWins(own, other)), other));
}

void offload::launchMergeSort(KernelBuilder &b, const Entries &entries) {
  Expression length = b.getSize(entries.length),
             all = b.getSize(entries.rows) * length,
             levels = b.index(32) - (length - 1)
                                        .toI32()
                                        .apply<math::CountLeadingZerosOp>()
                                        .toIndex();
  Value origins = b.allocateGlobal(all * 2, b.getI32Type());
  using Origins = function_ref<Value(Expression)>;
  auto launch =
      [&](Expression level,
          function_ref<void(Entries::Row &, Expression, Origins)> body) {
        b.launch("merge", {divideUp(all, kThreads)}, kThreads, [&] {
          Expression number = b.getWorkgroup() * kThreads + b.getThread();
          b.when(number < all, [&] {
            Entries::Row row(b, entries, number / length);
            body(row, number % length, [&](Expression index) -> Value {
              index = index.apply<arith::MinUIOp>(length - 1);
              Value place = level % 2 * all + row.number * length + index;
              return b.of(memref::LoadOp::create(b, origins, place))
                  .toIndex()
                  .unless(level == 0, index);
            });
          });
        });
      };
  b.iterate(
      b.index(0), levels, b.index(1), {}, [&](Expression level, const Tuple &) {
        launch(level, [&](Entries::Row &row, Expression index,
                          Origins getOrigin) {
          Value origin =
                    merge(entries, row, index, b.index(1) << level, getOrigin),
                place = (level + 1) % 2 * all + row.number * length + index;
          memref::StoreOp::create(b, b.of(origin).toI32(), origins, place);
        });
        return Tuple();
      });
  launch(levels, [&](Entries::Row &row, Expression index, Origins getOrigin) {
    Value origin = getOrigin(index);
    entries.store(row, origin, loadKeys(entries, row, origin)[0], Value(index));
  });
}
