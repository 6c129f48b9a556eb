//===- Point.cpp - A fusion's formula at one place ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Point.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Analysis/Searches.h"
#include "Offload/Fuse/Parts.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Point::Point(KernelBuilder &b, const Fusion &fusion)
    : b(b), fusion(fusion), place(fusion.sizes.size()),
      block(b.getInsertionBlock()) {}

Point::Point(Point &parent, Axes axes, ArrayRef<Value> given, Packet own)
    : b(parent.b), fusion(parent.fusion), place(parent.place),
      packet(own.width == 1 ? parent.packet : own), parent(&parent), axes(axes),
      block(b.getInsertionBlock()) {
  for (int axis : listAxes(axes))
    place[axis] = given[axis];
}

Value Point::find(Value value) const {
  if (!fusion.isOwn(value))
    return value;
  for (const Point *point = this; point; point = point->parent)
    if (Value found = point->known.lookup(value))
      return found;
  return {};
}

Point &Point::findOwner(Axes needed) {
  // A point with no axes of its own may still hold the total of everything.
  return (needed & axes) || axes == 0 ? *this : parent->findOwner(needed);
}

Value Point::get(Value value) {
  // A chain of ops may be deeper than the call stack.
  SmallVector<std::pair<Value, bool>> pending = {{value, false}};
  while (!pending.empty()) {
    auto [next, hasOperands] = pending.pop_back_val();
    if (find(next))
      continue;
    Operation *op = next.getDefiningOp();
    if (hasOperands || fusion.findReduction(op)) {
      findOwner(fusion.getAxes(next)).build(next);
      continue;
    }
    pending.emplace_back(next, true);
    Tuple operands = fusion.getOperands(op);
    for (Value operand : llvm::reverse(operands))
      pending.emplace_back(operand, false);
  }
  return find(value);
}

void Point::build(Value value) {
  OpBuilder::InsertionGuard guard(b);
  if (b.getInsertionBlock() != block)
    b.setInsertionPoint(
        block->findAncestorOpInBlock(*b.getInsertionBlock()->getParentOp()));
  Operation *op = value.getDefiningOp();
  Location outer = b.getLoc();
  b.setLoc(value.getLoc());
  if (const Reduction *reduction = fusion.findReduction(op)) {
    Tuple start = llvm::map_to_vector<2>(reduction->getInits(),
                                         [&](Value init) { return get(init); });
    for (auto [result, actual] : llvm::zip_equal(
             op->getResults(), runInOrder(*reduction, reduction->loops, start)))
      bind(result, actual);
  } else if (const Access *input = fusion.findInput(value)) {
    bind(value, input->windows.empty() ? b.load(*input, place, packet)
                                       : loadThroughWindows(*input));
  } else if (const Access *gather = fusion.findGather(value)) {
    Tuple at = locate(*gather);
    bind(value, b.gather(*gather, at, packet,
                         gather->mask ? get(gather->mask) : Value()));
  } else if (int axis = fusion.findAxis(value); axis == kNoAxis) {
    buildOp(op);
  } else {
    Value index = place[axis];
    if (axis == packet.axis && packet.width > 1) {
      index = b.broadcast(index, packet);
      index = b.of(index) + Value(vector::StepOp::create(b, index.getType()));
    }
    bind(value, index);
  }
  b.setLoc(outer);
}

/// Outside the memory, this loads its first element and drops that.
Value Point::loadThroughWindows(const Access &input) {
  Tuple at = place;
  Expression isInside = b.truth(true);
  for (const WindowAxis &window : input.windows) {
    Expression index = b.index(-window.before);
    for (auto [axis, factor] : {std::pair(window.place, window.stride),
                                std::pair(window.tap, window.dilation)})
      if (axis != kNoAxis)
        index = b.of(place[axis]) * factor + index;
    Expression fits = input.fill
                          ? index < b.getSize(input.view.sizes[window.axis])
                          : b.truth(true);
    at.resize(std::max<size_t>(at.size(), window.axis + 1));
    at[window.axis] = b.index(0).unless(fits, index);
    isInside = fits & isInside;
  }
  Value element = b.load(input, at, {});
  return input.fill ? b.of(arith::ConstantOp::create(b, input.fill))
                          .unless(isInside, element)
                    : element;
}

Tuple Point::locate(const Access &access) {
  Tuple at = place;
  for (auto [axis, lookup] : llvm::zip(access.axes, access.lookups)) {
    at.resize(axis + 1);
    at[axis] = get(lookup);
  }
  for (int axis : access.axes)
    if (access.shifts.contains(axis))
      at[axis] = b.of(at[axis]) + b.getSize(access.shifts.at(axis));
  return at;
}

void Point::store(const Access &output) {
  Value element = get(output.element);
  Tuple at = locate(output);
  b.scatter(output, element, at, packet,
            output.mask ? get(output.mask) : Value());
}

/// All loads come before any store, which they could not be moved past.
void Point::storeAll(std::deque<Point> &points, ArrayRef<Value> conditions) {
  for (Point &point : points)
    for (const Access &output : point.fusion.outputs)
      point.get(output.element);
  for (auto [point, condition] : llvm::zip_equal(points, conditions))
    point.b.when(condition, [&point = point] {
      for (const Access &output : point.fusion.outputs)
        point.store(output);
    });
}

Tuple Point::takeStep(const Reduction &reduction, ValueRange olds) {
  if (auto reduce = dyn_cast<fuse::ReduceOp>(reduction.op))
    return {combine(b, reduction.kind, olds.front(), get(reduction.term),
                    reduce.getFastmathAttr())};
  return run(cast<fuse::FoldOp>(reduction.op).getStep(), olds);
}

Tuple Point::run(Region &region, ValueRange arguments) {
  IRMapping mapping;
  for (Operation &op : region.front())
    for (Value operand : fusion.getOperands(&op))
      mapping.map(operand, get(operand));
  return cloneRegion(b, region, arguments, mapping);
}

/// Only scalar ops become the hardware's approximations.
static bool worksOnVectors(Operation *op) {
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  return OpTrait::hasElementwiseMappableTraits(op) &&
         !(fast && fast.getFastMathFlagsAttr() &&
           arith::bitEnumContainsAny(fast.getFastMathFlagsAttr().getValue(),
                                     arith::FastMathFlags::afn));
}

void Point::buildOp(Operation *op) {
  Tuple operands = fusion.getOperands(op);
  bool varies = packet.width > 1 &&
                (fusion.getAxes(op->getResult(0)) & getAxes(packet.axis)),
       isWhole = !varies || worksOnVectors(op);
  SmallVector<Tuple> results(op->getNumResults());
  for (unsigned slot : llvm::seq(isWhole ? 1 : packet.width)) {
    IRMapping mapping;
    for (Value operand : operands) {
      Value actual = find(operand);
      if (!isWhole && isa<VectorType>(actual.getType()))
        actual = b.createOrFold<vector::ExtractOp>(actual, slot);
      mapping.map(operand, actual);
    }
    if (varies && isWhole)
      for (Value operand : op->getOperands())
        mapping.map(operand, b.broadcast(find(operand), packet));
    for (auto [list, result] :
         llvm::zip_equal(results, b.clone(*op, mapping)->getResults()))
      list.push_back(result);
  }
  for (auto [result, list] : llvm::zip_equal(op->getResults(), results)) {
    Value actual = list.front();
    if (varies && isWhole)
      actual.setType(VectorType::get(packet.width, actual.getType()));
    else if (varies)
      actual = b.join(list);
    bind(result, actual);
  }
}

Tuple Point::runInOrder(const Reduction &reduction, ArrayRef<int> loops,
                        ValueRange start, std::pair<Value, Value> range) {
  if (loops.empty())
    return takeStep(reduction, start);
  int axis = loops.front();
  if (!range.first)
    range = {b.index(0), b.getSize(fusion.sizes[axis])};
  return b.iterate(
      range.first, range.second, b.index(1), start,
      [&](Expression step, Tuple olds) {
        Point inner(*this, getAxes(axis), Tuple(place.size(), step));
        return inner.runInOrder(reduction, loops.drop_front(), olds);
      });
}

void Point::finish(const Reduction &reduction, Value total, bool startsAtZero) {
  if (reduction.isSearch) {
    Tuple start = llvm::map_to_vector<2>(reduction.getInits(),
                                         [&](Value init) { return get(init); });
    Value count = b.getSize(fusion.sizes[reduction.loops.front()]);
    for (auto [result, actual] :
         llvm::zip_equal(reduction.op->getResults(),
                         runInOrder(reduction, reduction.loops, start,
                                    findDecidingSteps(b, total, count))))
      bind(result, actual);
    return;
  }
  Value result = reduction.getResult(), init = reduction.getInits().front();
  Type wide = widenFloat(result.getType());
  total = convertTo(b, total, wide);
  if (!startsAtZero || !matchPattern(init, m_AnyZeroFloat())) {
    init = convertTo(b, get(init), wide);
    total = combine(b, reduction.kind,
                    isa<VectorType>(total.getType()) ? b.broadcast(init, packet)
                                                     : init,
                    total);
  }
  bind(result, convertTo(b, total, result.getType()));
}
