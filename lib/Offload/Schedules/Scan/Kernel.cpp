//===- Kernel.cpp - The kernel of a scan ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Scan/Kernel.h"

#include "Offload/Schedules/Scan/Totals.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

ScanAxes::ScanAxes(const Fusion &fusion)
    : scanned(fusion.reductions.front().loops.front()),
      kept(orderAllAxes(fusion.outputs.front(), fusion.kept)),
      isAcross(findContiguousAxis(fusion.outputs.front(), fusion.kept) !=
               kNoAxis) {}

namespace {
class ScanKernel {
public:
  ScanKernel(KernelBuilder &b, const Fusion &fusion, const ScanPlan &plan);
  void launch();

private:
  /// Consecutive elements that one thread holds.
  using Run = SmallVector<Tuple>;

  void build();
  Tuple runTile(Point &row, Expression tile, const Prefix &carry);
  SmallVector<Run> load(std::deque<Point> &points);
  void bind(std::deque<Point> &points, ArrayRef<Run> runs);
  std::pair<Prefix, Tuple> scanParts(const Tuple &own);
  Prefix lookBack(Expression tile, const Tuple &total);

  KernelBuilder &b;
  const Fusion &fusion;
  ScanPlan plan;
  ScanAxes axes;
  fuse::RunningOp op;
  /// One of these is the kernel's packet, and the other is none.
  Packet ofRows, ofSteps;
  /// The lanes of a subgroup that share a row. A *part* is what they take of a
  /// tile.
  Cluster lanes;
  unsigned parts, words;
  /// On the host. These count vectors, workgroups side by side, and their
  /// tiles.
  Expression length, rows, groups, tiles;
  std::unique_ptr<Board> board;

  std::unique_ptr<Totals> totals;
  /// In the kernel: the thread's group of rows, its row in that, its part, and
  /// its position in that.
  Expression group, across, part, lane, isRow;
};
} // namespace

ScanKernel::ScanKernel(KernelBuilder &b, const Fusion &fusion,
                       const ScanPlan &plan)
    : b(b), fusion(fusion), plan(plan), axes(fusion),
      op(fusion.findSole<fuse::RunningOp>()) {
  (axes.isAcross ? ofRows : ofSteps) = {axes.getContiguous(),
                                        unsigned(plan.width)};
  unsigned stride = axes.isAcross ? plan.getRows() : 1;
  lanes = {
      std::clamp<unsigned>(b.target.getWaveSize() / stride, 1, plan.threads),
      stride};
  parts = plan.threads / lanes.size;
  words = Totals::countWords(op, ofRows.width);
  length = b.getSize(fusion.sizes[axes.scanned]) / ofSteps.width;
  rows = b.getSize(fusion.getSize(fusion.kept)) / ofRows.width;
  groups = divideUp(rows, plan.getRows());
  tiles = divideUp(length, plan.threads * plan.steps);
}

/// Along a row, a thread's vectors lie apart. Across, they follow each other.
SmallVector<ScanKernel::Run> ScanKernel::load(std::deque<Point> &points) {
  for (Point &point : points)
    for (Value term : op.getTerms())
      point.get(term);
  SmallVector<Run> runs;
  for (Point &point : points) {
    if (runs.empty() || !axes.isAcross)
      runs.emplace_back();
    for (unsigned slot : llvm::seq(plan.width)) {
      if (slot == 0 || !axes.isAcross)
        runs.back().emplace_back();
      for (Value term : op.getTerms())
        runs.back().back().push_back(b.take(point.get(term), slot));
    }
    if (op.getReverse() && !axes.isAcross)
      std::reverse(runs.back().begin(), runs.back().end());
  }
  return runs;
}

void ScanKernel::bind(std::deque<Point> &points, ArrayRef<Run> runs) {
  for (auto [step, point] : llvm::enumerate(points))
    for (OpResult result : op.getResults()) {
      Tuple elements;
      for (unsigned slot : llvm::seq(plan.width)) {
        unsigned number = result.getResultNumber(),
                 turn = op.getReverse() ? plan.width - 1 - slot : slot;
        elements.push_back(
            axes.isAcross ? runs[0][step][slot * op.getNumResults() + number]
                          : runs[step][turn][number]);
      }
      point.bind(result, plan.width == 1 ? elements.front() : b.join(elements));
    }
}

/// What the parts before this one come to, and all of them.
std::pair<Prefix, Tuple> ScanKernel::scanParts(const Tuple &own) {
  if (parts == 1)
    return {totals->getNone(), own};
  Tuple memory = totals->allocate(int64_t(parts) * plan.getRows());
  auto locate = [&](Expression number) {
    return number * plan.getRows() + across;
  };
  if (!plan.linked && !matchPattern(Value(tiles), m_One()))
    gpu::BarrierOp::create(b);
  b.when(lane == 0, [&] { totals->store(memory, locate(part), own); });
  gpu::BarrierOp::create(b);
  Tuple total = totals->load(memory, across), before = total;
  for (unsigned number : llvm::seq(1U, parts)) {
    before = totals->select(part == number, total, before);
    total =
        totals->combine(total, totals->load(memory, locate(b.index(number))));
  }
  return {{before, part != 0}, total};
}

/// The tiles of a row are the leaves of a tree, whose nodes' children
/// `lanes` share out. The last tile under a node posts its total. What comes
/// before a tile is thus grouped in one way, whoever runs first, and no long
/// chain of waits forms. Each part takes a level of the tree.
Prefix ScanKernel::lookBack(Expression tile, const Tuple &total) {
  constexpr unsigned kMostChildren = 32, kMostWords = 8;
  unsigned each = llvm::bit_floor(
               std::clamp(kMostWords / words, 1U,
                          std::max(kMostChildren / lanes.size, 1U))),
           children = lanes.size * each, bits = llvm::Log2_32(children);
  Expression levels =
      divideUp(b.index(32) - (b.of(tiles) - 1)
                                 .toI32()
                                 .apply<math::CountLeadingZerosOp>()
                                 .toIndex(),
               bits);
  // The leaves come first. A node has the number of its middle leaf.
  auto locate = [&](Expression level, Expression node) {
    Expression middle = ((node * 2 + 1) << level * bits) / 2,
               slot = (middle + tiles).unless(level == 0, node);
    return ((group * tiles * 2 + slot) * plan.getRows() + across) * words + 1;
  };
  b.when((part | lane) == 0,
         [&] { totals->post(*board, locate(b.index(0), tile), total); });
  Tuple memory = totals->allocate(llvm::divideCeil(32, bits) * plan.getRows());
  auto getDigit = [&](Expression level) {
    return (tile >> level * bits) % children;
  };
  b.iterate(part, levels, b.index(parts), {}, [&](Expression level, Tuple) {
    Expression node = tile >> level * bits, digit = getDigit(level),
               isLast =
                   ((tile + 1) & ((b.index(1) << (level + 1) * bits) - 1)) == 0;
    // The last child also needs its own node, unless that is just this tile.
    Expression first = lane * each,
               known = digit.unless(isLast & (level != 0), children);
    Tuple places;
    for (unsigned slot : llvm::seq(each))
      places.push_back(
          locate(level, node - digit +
                            (first + slot).apply<arith::MinUIOp>(known - 1)));
    Tuple found = b.choose(
        first < known, [&] { return totals->await(*board, places); },
        [&] {
          Tuple all;
          for (unsigned slot = 0; slot < each; ++slot)
            all.append(total);
          return all;
        });
    Prefix earlier = totals->getNone();
    Tuple own;
    for (unsigned slot : llvm::seq(each)) {
      own = Tuple(ArrayRef(found).slice(slot * total.size(), total.size()));
      earlier = totals->join(earlier, {own, first + slot < digit});
    }
    earlier = totals->join(
        {totals->scanLanes(earlier.values, lanes).first, lane != 0}, earlier);
    b.when(lane == digit / each, [&] {
      b.when(isLast, [&] {
        totals->post(*board, locate(level + 1, node / children),
                     totals->combine(earlier.values,
                                     totals->select(level == 0, total, own)));
      });
      totals->store(memory, level * plan.getRows() + across, earlier.values);
    });
    return Tuple();
  });
  gpu::BarrierOp::create(b);
  Prefix none = totals->getNone();
  none.values.push_back(none.exists);
  Tuple found =
      b.iterate(b.index(0), levels, b.index(1), none.values,
                [&](Expression level, Tuple later) {
                  Value exists = later.pop_back_val();
                  Prefix both = totals->join(
                      {totals->load(memory, level * plan.getRows() + across),
                       getDigit(level) != 0},
                      {later, exists});
                  both.values.push_back(both.exists);
                  return both.values;
                });
  Value exists = found.pop_back_val();
  return {found, exists};
}

/// Gives the total of the tile and all before it.
Tuple ScanKernel::runTile(Point &row, Expression tile, const Prefix &carry) {
  int64_t each = plan.threads * plan.steps;
  bool isExact = fusion.sizes[axes.scanned].isMultipleOf(each * ofSteps.width);
  Expression first = tile * each + part * (lanes.size * plan.steps) +
                     lane * (axes.isAcross ? plan.steps : 1);
  // What lies past the end repeats the last vector, and precedes nothing.
  std::deque<Point> points;
  Tuple conditions, place(fusion.sizes.size());
  for (int64_t step : llvm::seq(plan.steps)) {
    Expression number = first + step * (axes.isAcross ? 1 : lanes.size),
               last = b.of(length) - 1;
    conditions.push_back(isExact ? isRow : isRow & (number < length));
    number = isExact ? number : number.apply<arith::MinUIOp>(last);
    place[axes.scanned] =
        (op.getReverse() ? last - number : number) * ofSteps.width;
    points.emplace_back(row, fusion.reduced, place, ofSteps);
  }
  SmallVector<Run> runs = load(points);
  SmallVector<Prefix> prefixes;
  Prefix own = totals->getNone();
  for (Run &run : runs) {
    for (size_t next : llvm::seq<size_t>(1, run.size()))
      run[next] = totals->combine(run[next - 1], run[next]);
    auto [before, total] = totals->scanLanes(run.back(), lanes);
    prefixes.push_back(totals->join(own, {before, lane != 0}));
    own = totals->join(own, {total, b.truth(true)});
  }
  auto [inTile, total] = scanParts(own.values);
  Prefix outer = totals->join(
      plan.linked ? totals->join(carry, lookBack(tile, total)) : carry, inTile);
  for (auto [run, inPart] : llvm::zip_equal(runs, prefixes)) {
    Prefix prefix = totals->join(outer, inPart);
    for (Tuple &element : run)
      element = totals->extend(prefix, element);
    if (op.getExclusive()) {
      run.pop_back();
      run.insert(run.begin(), prefix.values);
    }
  }
  bind(points, runs);
  Point::storeAll(points, conditions);
  return totals->extend(carry, total);
}

void ScanKernel::build() {
  Point root(b, fusion);
  totals = std::make_unique<Totals>(root, op, ofRows.width);
  Expression thread = b.getThread(), tile = b.index(0);
  unsigned count = plan.getRows();
  Expression position = count == 1      ? thread
                        : axes.isAcross ? thread / count
                                        : thread % plan.threads;
  across = count == 1      ? b.index(0)
           : axes.isAcross ? thread % count
                           : thread / plan.threads;
  lane = position % lanes.size;
  part = plan.linked ? thread / b.target.getWaveSize()
         : parts > 1 ? position / lanes.size
                     : b.index(0);
  group = b.getWorkgroup();
  // Workgroups that start together take neighbouring memory.
  if (board) {
    Expression ticket = board->takeTicket(b.index(0));
    tile = axes.isAcross ? ticket / groups : ticket % tiles;
    group = axes.isAcross ? ticket % groups : ticket / tiles;
  }
  Expression number = group * count + across;
  isRow = b.truth(true);
  if (!fusion.getSize(fusion.kept).isMultipleOf(count * ofRows.width)) {
    isRow = number < rows;
    number = number.apply<arith::MinUIOp>(b.of(rows) - 1);
  }
  Tuple place;
  b.delinearize(fusion, number, axes.kept, ofRows, place);
  Point row(root, fusion.kept, place, ofRows);
  Prefix start = totals->getNone();
  if (!op.getStarts().empty()) {
    start = {{}, b.truth(true)};
    for (unsigned slot : llvm::seq(ofRows.width))
      for (Value own : op.getStarts())
        start.values.push_back(b.take(row.get(own), slot));
  }
  if (board || matchPattern(Value(tiles), m_One()))
    return void(runTile(row, tile, start));
  b.iterate(tile, tiles, b.index(1), start.values,
            [&](Expression own, const Tuple &carry) {
              return runTile(row, own, {carry, (own != 0) | start.exists});
            });
}

void ScanKernel::launch() {
  Expression workgroups = plan.linked ? groups * tiles : groups;
  if (plan.linked)
    board = std::make_unique<Board>(
        b, workgroups * (2 * plan.getRows() * words) + 1, b.getI64Type());
  b.launch("scan", {workgroups}, plan.block, [&] { build(); });
}

void offload::launchScan(KernelBuilder &b, const Fusion &fusion,
                         const ScanPlan &plan) {
  ScanKernel(b, fusion, plan).launch();
}
