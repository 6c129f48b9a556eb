//===- Staged.cpp - Transposes through workgroup memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Map/Staged.h"

#include "Offload/Emit/Point.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <deque>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// How far a step along `axis` goes in `input`, at the most.
static double findDistance(const Fusion &fusion, const Access &input,
                           int axis) {
  double distance = llvm::is_contained(input.axes, axis)
                        ? guess(input.view.strides[axis])
                        : 0;
  for (auto [further, lookup] : llvm::zip(input.axes, input.lookups))
    if (fusion.getAxes(lookup) & getAxes(axis))
      distance = std::max(distance, guess(input.view.strides[further]));
  return distance;
}

/// The first input that varies along all axes, if no such input has its
/// elements near each other along `axis`.
static const Access *findScattered(const Fusion &fusion, int axis) {
  constexpr double kFar = 16;
  const Access *first = nullptr;
  for (const Access &input :
       llvm::concat<const Access>(fusion.inputs, fusion.gathers)) {
    if (fusion.getAxes(input.element) != fusion.kept)
      continue;
    if (findDistance(fusion, input, axis) < kFar)
      return nullptr;
    first = first ? first : &input;
  }
  return first;
}

std::optional<StagedMap> StagedMap::plan(HostBuilder &b, const Fusion &fusion,
                                         ArrayRef<int> axes, unsigned width) {
  const Access &output = fusion.outputs.front();
  int along = findContiguousAxis(output, fusion.kept);
  if (fusion.outputs.size() != 1 || !fusion.reductions.empty() ||
      !output.lookups.empty() || getAxes(output.axes) != fusion.kept ||
      !takesVectors(output, along) ||
      !output.getElementType().isSignlessIntOrFloat())
    return std::nullopt;
  const Access *input = findScattered(fusion, along);
  if (!input)
    return std::nullopt;
  StagedMap map(fusion);
  auto walk = [&](const Access &access) {
    SmallVector<int> order = listAxes(fusion.kept);
    llvm::stable_sort(order, [&](int lhs, int rhs) {
      return findDistance(fusion, access, lhs) <
             findDistance(fusion, access, rhs);
    });
    unsigned known = llvm::is_contained(axes, order.front()) ? width : 1;
    return Walk{order,
                {order.front(),
                 std::max(b.findWidths(fusion, order.front()).sure, known)}};
  };
  map.loads = walk(*input);
  map.stores = walk(output);
  if (map.loads.packet.axis == along || map.stores.packet.axis != along)
    return std::nullopt;
  map.cutBox();
  return map;
}

/// The walk whose runs in memory are the shorter gets them doubled, until the
/// box is full. Long sides stay powers of 2, which are cheap to divide by.
void StagedMap::cutBox() {
  constexpr int64_t kLeastElements = 1024, kMostElements = 2048, kBoxes = 512,
                    kLongestExact = 16;
  auto getSize = [&](Axes axes) {
    return fusion->getSize(axes).getConstant().value_or(INT32_MAX);
  };
  int64_t bytes = getElementBytes(fusion->outputs.front()),
          most = std::clamp(getSize(fusion->kept) / kBoxes, kLeastElements,
                            kMostElements);
  extents.assign(fusion->sizes.size(), 1);
  for (const Walk *walk : {&loads, &stores})
    extents[walk->packet.axis] = walk->packet.width;
  // The length of a run, and the axis at which it ends.
  auto measure = [&](const Walk &walk) -> std::pair<int64_t, int> {
    int64_t run = 1;
    for (int axis : walk.order) {
      run *= extents[axis];
      if (extents[axis] < getSize(getAxes(axis)))
        return {run, axis};
    }
    return {INT64_MAX, kNoAxis};
  };
  while (2 * countElements() <= most) {
    int axis =
        std::min(measure(stores), measure(loads), llvm::less_first()).second;
    if (axis == kNoAxis)
      break;
    extents[axis] *= 2;
    if (int64_t size = getSize(getAxes(axis)); size < kLongestExact)
      extents[axis] = std::min(extents[axis], size);
  }
  // An odd number of words spreads the loaded neighbours over the banks.
  int64_t word = std::max<int64_t>(4 / bytes, 1);
  strides.assign(extents.size(), 0);
  for (int axis : stores.order) {
    if (axis == loads.packet.axis)
      staged = (llvm::divideCeil(staged, word) | 1) * word;
    strides[axis] = std::exchange(staged, staged * extents[axis]);
  }
}

int64_t StagedMap::countElements() const { return llvm::product_of(extents); }

Type StagedMap::getStagedType() const {
  const Access &output = fusion->outputs.front();
  return IntegerType::get(output.element.getContext(),
                          8 * getElementBytes(output));
}

Expression StagedMap::countWorkgroups(KernelBuilder &b) const {
  Expression count = b.index(1);
  for (int axis : stores.order)
    count = divideUp(b.getSize(fusion->sizes[axis]), extents[axis]) * count;
  return count;
}

/// A thread past an end repeats the last elements.
SmallVector<StagedMap::Visit> StagedMap::visit(KernelBuilder &b,
                                               const Walk &walk,
                                               ArrayRef<Value> origin,
                                               unsigned threads) const {
  int64_t vectors = countElements() / walk.packet.width;
  SmallVector<Visit> visits;
  for (int64_t first = 0; first < vectors; first += threads) {
    Expression number = b.getThread().toI32() + first;
    Visit own = {Tuple(extents.size()), number.of(0), b.truth(true)};
    if (first + threads > vectors) {
      own.isInside = number < vectors;
      number = number.apply<arith::MinUIOp>(vectors - 1);
    }
    for (int axis : walk.order) {
      unsigned width = axis == walk.packet.axis ? walk.packet.width : 1;
      Expression offset = number % (extents[axis] / width) * width,
                 index = offset.toIndex() + origin[axis];
      number = number / (extents[axis] / width);
      own.position = offset * strides[axis] + own.position;
      if (!fusion->sizes[axis].isMultipleOf(extents[axis])) {
        Expression size = b.getSize(fusion->sizes[axis]);
        own.isInside = (index < size) & own.isInside;
        index = index.apply<arith::MinUIOp>(size - width);
      }
      own.place[axis] = index;
    }
    visits.push_back(own);
  }
  return visits;
}

void StagedMap::build(KernelBuilder &b, Expression workgroup, unsigned threads,
                      Value memory) const {
  const Access &output = fusion->outputs.front();
  Tuple origin(extents.size());
  Expression number = workgroup.toI32();
  for (int axis : stores.order) {
    Expression count =
        divideUp(b.getSize(fusion->sizes[axis]), extents[axis]).toI32();
    origin[axis] = (number % count).toIndex() * extents[axis];
    number = number / count;
  }
  auto locate = [&](const Walk &walk, const Visit &own,
                    unsigned slot) -> Value {
    return (own.position + slot * strides[walk.packet.axis]).toIndex();
  };

  // All loads come before any store, which they could not be moved past.
  Point root(b, *fusion);
  std::deque<Point> points;
  SmallVector<Visit> visits = visit(b, loads, origin, threads);
  for (const Visit &own : visits)
    points.emplace_back(root, fusion->kept, own.place, loads.packet)
        .get(output.element);
  for (auto [own, point] : llvm::zip_equal(visits, points))
    for (unsigned slot : llvm::seq(loads.packet.width)) {
      Value element = point.get(output.element);
      if (isa<VectorType>(element.getType()))
        element = vector::ExtractOp::create(b, element, slot);
      memref::StoreOp::create(
          b, b.createOrFold<arith::BitcastOp>(getStagedType(), element), memory,
          locate(loads, own, slot));
    }
  gpu::BarrierOp::create(b);

  for (const Visit &own : visit(b, stores, origin, threads)) {
    Tuple elements;
    for (unsigned slot : llvm::seq(stores.packet.width))
      elements.push_back(b.createOrFold<arith::BitcastOp>(
          output.getElementType(),
          memref::LoadOp::create(b, memory, locate(stores, own, slot))));
    Value value = elements.front();
    if (elements.size() > 1)
      value = b.join(elements);
    b.when(own.isInside,
           [&] { b.store(output, value, own.place, stores.packet); });
  }
}
