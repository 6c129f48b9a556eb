//===- Kernel.cpp - Kernels whose threads share nothing -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Map/Kernel.h"

#include "Offload/Emit/Point.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <cmath>
#include <deque>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kSide = 16, kThreads = kSide * kSide;

/// All loads come before any store, which they could not be moved past.
static void storeAll(std::deque<Point> &points, ArrayRef<Value> conditions) {
  for (Point &point : points)
    for (const Access &output : point.fusion.outputs)
      point.get(output.element);
  for (auto [point, condition] : llvm::zip_equal(points, conditions))
    point.b.when(condition, [&point = point] {
      for (const Access &output : point.fusion.outputs)
        point.store(output);
    });
}

static void buildFlat(KernelBuilder &b, const MapPart &part,
                      Expression workgroup) {
  const Fusion &fusion = *part.fusion;
  Packet packet = {part.tour.axes.empty() ? kNoAxis : part.tour.axes.front(),
                   part.plan.width};
  Size total = fusion.getSize(fusion.kept);
  unsigned each = kThreads * part.plan.repeats;
  Expression count = b.getSize(total) / packet.width,
             first = workgroup * each + b.getThread();
  Point root(b, fusion);
  std::deque<Point> points;
  Tuple conditions, place;
  for (unsigned repeat : llvm::seq(part.plan.repeats)) {
    // A thread past the end repeats the last elements, and stores nothing.
    Expression number = first + repeat * kThreads;
    bool isExact = total.isMultipleOf(each * packet.width);
    conditions.push_back(isExact ? b.truth(true) : number < count);
    b.delinearize(fusion,
                  isExact ? number : number.apply<arith::MinUIOp>(count - 1),
                  part.tour.order, packet, place);
    points.emplace_back(root, fusion.kept, place, packet);
  }
  storeAll(points, conditions);
}

namespace {
/// How a transpose cuts one of its two axes.
struct Side {
  unsigned getLength() const { return threads * repeats * width; }

  int axis;
  unsigned width, repeats;
  /// Those of a workgroup, and of a subgroup, that lie side by side.
  unsigned threads = kSide, lanes = 0;
};
} // namespace

/// One side may take wider vectors than serve both. Its subgroups are then the
/// narrower, so that they move whole sectors along either.
static std::array<Side, 2> cutSides(HostBuilder &b, const MapPart &part) {
  constexpr unsigned kWidest = 8, kLanes = 32;
  const Fusion &fusion = *part.fusion;
  std::array<Side, 2> sides;
  for (auto [side, axis] : llvm::zip_equal(sides, part.tour.axes)) {
    unsigned width = std::min(
        std::max(part.plan.width, b.findWidths(fusion, axis).sure), kWidest);
    side = {axis, width, std::max(4 / width, 1U)};
  }
  // Of the shapes that leave few threads idle, the squarest.
  double least = HUGE_VAL;
  std::array<Side, 2> best = sides;
  for (unsigned threads : {16, 8, 32, 4, 64, 2, 128}) {
    sides[0].threads = threads;
    sides[1].threads = kThreads / threads;
    double slots = 1;
    for (const Side &side : sides)
      if (std::optional<int64_t> size = fusion.sizes[side.axis].getConstant())
        slots *= double(llvm::alignTo(*size, side.getLength()));
    if (slots * 1.15 < least)
      std::tie(least, best) = std::pair(slots, sides);
  }
  unsigned lanes = best[0].width < best[1].width       ? 16
                   : best[0].width == best[1].width    ? 8
                   : best[0].width < 8 * best[1].width ? 4
                                                       : 2;
  best[0].lanes = std::clamp(lanes, std::max(kLanes / best[1].threads, 1U),
                             best[0].threads);
  best[1].lanes = kLanes / best[0].lanes;
  return best;
}

std::array<unsigned, 2> offload::measureBlock(HostBuilder &b,
                                              const MapPart &part) {
  std::array<Side, 2> sides = cutSides(b, part);
  return {sides[0].width * sides[0].repeats, sides[1].width * sides[1].repeats};
}

/// Each thread transposes a few blocks in its registers.
static void buildTransposing(KernelBuilder &b, const MapPart &part,
                             Expression number) {
  const Fusion &fusion = *part.fusion;
  std::array<Side, 2> sides = cutSides(b, part);
  const Side &along = sides[0], &across = sides[1];
  SmallVector<int> others =
      llvm::filter_to_vector(llvm::drop_end(part.tour.order),
                             [&](int axis) { return axis != across.axis; });
  Expression lane = b.getThread(),
             subgroup = lane / (along.lanes * across.lanes);
  auto locate = [&](const Side &side) {
    Expression count =
                   divideUp(b.getSize(fusion.sizes[side.axis]), side.getLength()),
               tile = number % count;
    unsigned subgroups = side.threads / side.lanes;
    Expression own = lane % side.lanes;
    own = subgroup % subgroups * side.lanes + own;
    number = number / count;
    lane = lane / side.lanes;
    subgroup = subgroup / subgroups;
    tile = tile * side.getLength();
    return own * side.width + tile;
  };
  Expression left = locate(along), top = locate(across);
  Tuple place, conditions;
  b.delinearize(fusion, number, others, {}, place);
  Point root(b, fusion);
  std::deque<Point> points;
  for (unsigned repeat : llvm::seq(along.repeats * across.repeats)) {
    Expression isInside = b.truth(true);
    auto clamp = [&](const Side &side, Expression first, unsigned step) {
      Expression size = b.getSize(fusion.sizes[side.axis]);
      first = first + step * side.threads * side.width;
      isInside = (first < size) & isInside;
      return first.apply<arith::MinUIOp>(size - side.width);
    };
    Expression column = clamp(along, left, repeat % along.repeats),
               row = clamp(across, top, repeat / along.repeats);
    place[along.axis] = column;
    for (unsigned line : llvm::seq(across.width)) {
      place[across.axis] = row + line;
      points.emplace_back(root, fusion.kept, place,
                          Packet{along.axis, along.width});
      conditions.push_back(isInside);
    }
    place[across.axis] = row;
    for (const Access &input : fusion.inputs) {
      if (across.width == 1 ||
          findContiguousAxis(input, fusion.kept) != across.axis ||
          !llvm::is_contained(input.axes, along.axis))
        continue;
      Tuple runs;
      for (unsigned line : llvm::seq(along.width)) {
        place[along.axis] = column + line;
        runs.push_back(b.load(input, place, {across.axis, across.width}));
      }
      for (unsigned line : llvm::seq(across.width)) {
        Tuple own = llvm::map_to_vector<2>(runs, [&](Value run) -> Value {
          return vector::ExtractOp::create(b, run, line);
        });
        points[repeat * across.width + line].bind(
            input.element,
            along.width == 1
                ? own.front()
                : vector::FromElementsOp::create(
                      b, VectorType::get(along.width, input.getElementType()),
                      own));
      }
    }
  }
  storeAll(points, conditions);
}

/// The only input that has all axes, if its elements along `along` are so far
/// apart that each is in a line of its own.
static const Access *findScattered(const Fusion &fusion, int along) {
  constexpr int64_t kFar = 64;
  const Access *found = nullptr;
  for (const Access &input :
       llvm::concat<const Access>(fusion.inputs, fusion.gathers))
    if (fusion.getAxes(input.element) == fusion.kept &&
        std::exchange(found, &input))
      return nullptr;
  return found && llvm::is_contained(found->axes, along) &&
                 found->view.strides[along].getConstant().value_or(0) >= kFar
             ? found
             : nullptr;
}

Tour::Tour(const Fusion &fusion)
    : order(orderAxes(fusion.outputs.front(), fusion.kept)) {
  if (order.empty() || !fusion.reductions.empty())
    return;
  // Along a shorter axis, a flat kernel's accesses are close enough.
  auto isLong = [&](int axis) {
    return fusion.sizes[axis].getConstant().value_or(INT64_MAX) >= 16;
  };
  int along = order.back();
  axes = {along};
  for (const Access &input : fusion.inputs)
    if (int across = findContiguousAxis(input, fusion.kept);
        !transposes() && across != kNoAxis && across != along &&
        isLong(across) && isLong(along) &&
        llvm::is_contained(input.axes, along))
      axes.push_back(across);
  // The taps of a filter are too few to transpose. Each vector is then stored
  // apart, so that the loads of its elements are not.
  const Access *input = transposes() ? nullptr : findScattered(fusion, along);
  if (!input || !isLong(along))
    return;
  auto getStride = [&](int axis) {
    return llvm::is_contained(input->axes, axis)
               ? guess(input->view.strides[axis])
               : 0;
  };
  llvm::stable_sort(
      order, [&](int lhs, int rhs) { return getStride(lhs) > getStride(rhs); });
}

MapPlan offload::planMap(const Fusion &fusion, const Tour &tour,
                         unsigned width) {
  // The memory is busy only if each thread has this much on its way.
  constexpr unsigned kBytesInFlight = 32;
  if (tour.transposes())
    return {width, 1};
  int64_t total = fusion.getSize(fusion.kept).getConstant().value_or(INT64_MAX);
  unsigned repeats = std::clamp(
      kBytesInFlight / (width * getElementBytes(fusion.outputs.front())), 1U,
      kMostRepeats);
  while (repeats > 1 &&
         (!fusion.reductions.empty() ||
          total / (width * repeats) < int64_t(kThreads) * kThreads))
    repeats /= 2;
  return {width, repeats};
}

static Expression countWorkgroups(KernelBuilder &b, const MapPart &part) {
  const Fusion &fusion = *part.fusion;
  auto [width, repeats] = part.plan;
  if (!part.tour.transposes())
    return divideUp(b.getSize(fusion.getSize(fusion.kept)) / width,
                    kThreads * repeats);
  Expression count =
      b.getSize(fusion.getSize(fusion.kept & ~getAxes(part.tour.axes)));
  for (const Side &side : cutSides(b, part))
    count = count * divideUp(b.getSize(fusion.sizes[side.axis]), side.getLength());
  return count;
}

/// Each part has the workgroups from its start to that of the next.
static void buildParts(KernelBuilder &b, ArrayRef<MapPart> parts,
                       ArrayRef<Value> starts, Expression workgroup) {
  size_t half = parts.size() / 2;
  if (half == 0)
    return (parts[0].tour.transposes() ? buildTransposing : buildFlat)(
        b, parts[0], workgroup - starts[0]);
  b.when(
      workgroup < starts[half],
      [&] { buildParts(b, parts.take_front(half), starts, workgroup); },
      [&] {
        buildParts(b, parts.drop_front(half), starts.drop_front(half),
                   workgroup);
      });
}

void offload::launchMap(KernelBuilder &b, StringRef name,
                        ArrayRef<MapPart> parts) {
  Tuple starts = {b.index(0)};
  for (const MapPart &part : parts)
    starts.push_back(countWorkgroups(b, part) + starts.back());
  b.launch(name, {starts.back()}, kThreads,
           [&] { buildParts(b, parts, starts, b.getWorkgroup()); });
}
