//===- Entries.cpp - What the kernels of a sort share ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Sort/Entries.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Entries::Entries(HostBuilder &b, const Fusion &fusion)
    : host(b), fusion(fusion), op(fusion.findSole<fuse::RankOp>()),
      axis(fusion.findAxis(op.getOver())), ofRank(fusion.getAxes(op.getRank())),
      ofRows(fusion.kept & ~ofRank), rows(fusion.getSize(ofRows)),
      length(fusion.sizes[axis]), wanted(fusion.getSize(ofRank)) {
  if (!op.getComparator().empty())
    return;
  keyBits = op.getKey().getType().getIntOrFloatBitWidth();
  if (keyBits + llvm::bit_width(
                    uint64_t(length.getConstant().value_or(kLongestSort))) <=
      32)
    indexBits = 32 - keyBits;
  type = b.getIntegerType(llvm::PowerOf2Ceil(keyBits + indexBits));
}

static Tuple locateRow(KernelBuilder &b, const Entries &entries,
                       Expression number) {
  Tuple place;
  b.delinearize(
      entries.fusion, number.apply<arith::MinUIOp>(b.getSize(entries.rows) - 1),
      orderAllAxes(entries.fusion.outputs.front(), entries.ofRows), {}, place);
  return place;
}

Entries::Row::Row(KernelBuilder &b, const Entries &entries, Expression number)
    : root(b, entries.fusion),
      point(root, entries.ofRows, locateRow(b, entries, number)),
      number(number), exists(number < b.getSize(entries.rows)) {}

Expression Entries::getNone() const {
  return host.of(arith::ConstantOp::create(host, host.getZeroAttr(type)))
      .of(-1);
}

/// The index is moved up to the key, which leaves no gap for a search to cross.
Expression Entries::getSpareBits() const {
  return host.getSize(length).toI32().apply<math::CountLeadingZerosOp>() -
         (32 - indexBits);
}

Tuple Entries::load(Row &row, Expression index, unsigned width) const {
  KernelBuilder &b = row.root.b;
  Expression size = b.getSize(length);
  Tuple place(fusion.sizes.size(), index.apply<arith::MinUIOp>(size - width));
  Value keys = Point(row.point, getAxes(axis), place, {axis, width})
                   .get(op->getOperand(0));
  return llvm::map_to_vector<2>(llvm::seq(width), [&](unsigned slot) -> Value {
    Expression low = (index.toI32() + slot) << getSpareBits(),
               high = b.of(b.take(keys, slot)).resize(type) << indexBits;
    return getNone().unless(index < size, high | low.resize(type));
  });
}

void Entries::store(Row &row, ValueRange origins, ValueRange keys,
                    ValueRange ranks) const {
  KernelBuilder &b = row.root.b;
  std::deque<Point> points;
  Tuple conditions;
  auto clamp = [&](Value index, const Size &size) -> Value {
    return b.of(index).apply<arith::MinUIOp>(b.getSize(size) - 1);
  };
  for (auto [origin, key, rank] : llvm::zip_equal(origins, keys, ranks)) {
    conditions.push_back((b.of(rank) < b.getSize(wanted)) & row.exists);
    Point &point = points.emplace_back(
        row.point, ofRank, Tuple(fusion.sizes.size(), clamp(rank, wanted)));
    point.bind(op->getResult(0), clamp(origin, length));
    point.bind(op->getResult(1), key);
  }
  Point::storeAll(points, conditions);
}

void Entries::store(Row &row, ValueRange entries, ValueRange ranks) const {
  Tuple origins, keys;
  for (Value entry : entries) {
    Expression own = host.of(entry),
               low = own.toI32() & llvm::maskTrailingOnes<uint32_t>(indexBits);
    origins.push_back((low >> getSpareBits()).toIndex());
    keys.push_back((own >> indexBits).resize(op->getResult(1).getType()));
  }
  store(row, origins, keys, ranks);
}

void Entries::sortAndStore(Row &row, const Tuple &entries,
                           unsigned lanes) const {
  KernelBuilder &b = row.root.b;
  auto cluster = b.getAttr<ClusterAttr>(lanes, 1);
  Value all = b.join(entries);
  int64_t most = wanted.getConstant().value_or(kLongestSort);
  if (most <= lanes) {
    all = TopKOp::create(b, most, all, Value(), /*smallest=*/true,
                         /*is_unsigned=*/true, cluster)
              .getTopKey();
  } else {
    all = SortOp::create(b, all, Value(), /*descending=*/false,
                         /*is_unsigned=*/true, cluster)
              .getSortedKeys();
    all =
        RelayoutOp::create(b, all, Layout::RowMajor, Layout::ColMajor, cluster);
  }
  Tuple sorted, ranks;
  for (unsigned slot = 0; slot < entries.size() && slot * lanes < most;
       ++slot) {
    sorted.push_back(b.take(all, slot));
    ranks.push_back(b.getThread() % lanes + slot * lanes);
  }
  store(row, sorted, ranks);
}

void offload::launchSubgroupSort(KernelBuilder &b, const Entries &entries,
                                 unsigned lanes, unsigned slots) {
  constexpr unsigned kThreads = 128;
  unsigned each = kThreads / lanes;
  b.launch("sort", {divideUp(b.getSize(entries.rows), each)}, kThreads, [&] {
    Entries::Row row(b, entries,
                     b.getWorkgroup() * each + b.getThread() / lanes);
    Tuple own;
    for (unsigned slot : llvm::seq(slots))
      own.append(entries.load(row, b.getThread() % lanes + slot * lanes));
    entries.sortAndStore(row, own, lanes);
  });
}
