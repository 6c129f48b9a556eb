//===- Kernel.cpp - Kernels of maps ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Map/Kernel.h"

#include "Offload/Emit/Point.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"
using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr unsigned kSide = 16, kThreads = kSide * kSide;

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
  Point::storeAll(points, conditions);
}

/// For inputs that lie in different orders: each thread transposes a square in
/// its registers. A subgroup's squares lie side by side along both axes, so
/// that it moves whole sectors.
static void buildTransposing(KernelBuilder &b, const MapPart &part,
                             Expression number) {
  const Fusion &fusion = *part.fusion;
  int along = part.tour.axes[0], across = part.tour.axes[1];
  SmallVector<int> others =
      llvm::filter_to_vector(llvm::drop_end(part.tour.order),
                             [&](int axis) { return axis != across; });
  unsigned width = part.plan.width, repeats = part.plan.repeats,
           side = kSide * repeats * width;
  Expression thread = b.getThread(), x = thread % 8 + thread / 32 % 2 * 8,
             y = thread / 8 % 4 + thread / 64 * 4;
  auto locate = [&](int axis, Expression own) {
    Expression count = divideUp(b.getSize(fusion.sizes[axis]), side),
               tile = number % count;
    number = number / count;
    return tile * side + own * width;
  };
  Expression left = locate(along, x), top = locate(across, y);
  Tuple place, conditions;
  b.delinearize(fusion, number, others, {}, place);
  Point root(b, fusion);
  std::deque<Point> points;
  for (unsigned repeat : llvm::seq(repeats * repeats)) {
    Expression isInside = b.truth(true);
    auto clamp = [&](int axis, Expression first) {
      Expression size = b.getSize(fusion.sizes[axis]);
      isInside = (first < size) & isInside;
      return first.apply<arith::MinUIOp>(size - width);
    };
    Expression column = clamp(along, left + repeat % repeats * kSide * width),
               row = clamp(across, top + repeat / repeats * kSide * width);
    place[along] = column;
    for (unsigned line : llvm::seq(width)) {
      place[across] = row + line;
      points.emplace_back(root, fusion.kept, place, Packet{along, width});
      conditions.push_back(isInside);
    }
    place[across] = row;
    for (const Access &input : fusion.inputs) {
      if (width == 1 || findContiguousAxis(input, fusion.kept) != across ||
          !llvm::is_contained(input.axes, along))
        continue;
      Tuple runs;
      for (unsigned line : llvm::seq(width)) {
        place[along] = column + line;
        runs.push_back(b.load(input, place, {across, width}));
      }
      for (unsigned line : llvm::seq(width))
        points[repeat * width + line].bind(
            input.element,
            vector::FromElementsOp::create(
                b, runs.front().getType(),
                llvm::map_to_vector(runs, [&](Value run) -> Value {
                  return vector::ExtractOp::create(b, run, line);
                })));
    }
  }
  Point::storeAll(points, conditions);
}

Tour::Tour(const Fusion &fusion)
    : order(orderAllAxes(fusion.outputs.front(), fusion.kept)) {
  if (order.empty() || !fusion.reductions.empty())
    return;
  // Along a shorter axis, a flat kernel's accesses are close enough.
  auto isLong = [&](int axis) {
    return fusion.sizes[axis].getConstant().value_or(INT64_MAX) >= 16;
  };
  int along = order.back();
  axes = {along};
  if (llvm::any_of(fusion.outputs, [&](const Access &output) {
        return output.mask || llvm::any_of(output.lookups, [&](Value lookup) {
                 return fusion.getAxes(lookup) != 0;
               });
      }))
    return;
  for (const Access &input : fusion.inputs)
    if (int across = findContiguousAxis(input, fusion.kept);
        !transposes() && across != kNoAxis && across != along &&
        isLong(across) && isLong(along) &&
        llvm::is_contained(input.axes, along))
      axes.push_back(across);
}

static MapPlan planMap(const Fusion &fusion, const Tour &tour, unsigned width) {
  // The memory is busy only if each thread has this much on its way.
  constexpr unsigned kBytesInFlight = 32;
  if (tour.transposes())
    return {std::min(width, 8U), std::max(4 / width, 1U)};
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

MapPart::MapPart(HostBuilder &b, const Fusion &fusion, unsigned width)
    : fusion(&fusion), tour(fusion), plan(planMap(fusion, tour, width)),
      staged(StagedMap::plan(b, fusion, tour.axes, width)) {}

static Expression countWorkgroups(KernelBuilder &b, const MapPart &part) {
  if (part.staged)
    return part.staged->countWorkgroups(b);
  const Fusion &fusion = *part.fusion;
  auto [width, repeats] = part.plan;
  if (!part.tour.transposes())
    return divideUp(b.getSize(fusion.getSize(fusion.kept)) / width,
                    kThreads * repeats);
  Expression count =
      b.getSize(fusion.getSize(fusion.kept & ~getAxes(part.tour.axes)));
  for (int axis : part.tour.axes)
    count = count *
            divideUp(b.getSize(fusion.sizes[axis]), kSide * repeats * width);
  return count;
}

void offload::launchMap(KernelBuilder &b, StringRef name,
                        ArrayRef<MapPart> parts) {
  Tuple starts = {b.index(0)};
  llvm::MapVector<Type, int64_t> sizes;
  for (const MapPart &part : parts) {
    starts.push_back(countWorkgroups(b, part) + starts.back());
    if (part.staged) {
      int64_t &size = sizes[part.staged->getStagedType()];
      size = std::max(size, part.staged->countStaged());
    }
  }
  b.launch(name, {starts.back()}, kThreads, [&] {
    DenseMap<Type, Value> memories;
    for (auto [type, size] : sizes)
      memories[type] = b.allocateShared({size}, type);
    b.forOwnPart(starts, [&](size_t number, Expression workgroup) {
      const MapPart &part = parts[number];
      if (const std::optional<StagedMap> &staged = part.staged)
        return staged->build(b, workgroup, kThreads,
                             memories.at(staged->getStagedType()));
      (part.tour.transposes() ? buildTransposing : buildFlat)(b, part,
                                                              workgroup);
    });
  });
}
