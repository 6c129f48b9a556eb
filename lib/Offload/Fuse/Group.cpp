//===- Group.cpp - Linalg ops that are to share a kernel ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Group.h"

#include "Offload/IR/FuseDialect.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr int kOpen = -2;

std::optional<SmallVector<int>> Member::locate(OpOperand &use) const {
  SmallVector<int> place;
  linalg::GenericOp own = op;
  for (auto [expr, size] : llvm::zip_equal(
           own.getMatchingIndexingMap(&use).getResults(), own.getShape(&use))) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    int axis = loop ? axes[loop.getPosition()] : kNoAxis;
    if ((!loop && (expr != 0 || size != 1)) ||
        (axis != kNoAxis && llvm::is_contained(place, axis)))
      return std::nullopt;
    place.push_back(axis);
  }
  return place;
}

void Group::add(Member member) {
  numbers[member.op] = members.size();
  members.push_back(std::move(member));
}

const Member *Group::find(Operation *op) const {
  auto found = numbers.find(op);
  return found == numbers.end() ? nullptr : &members[found->second];
}

bool Group::stores(Value result) const {
  return llvm::any_of(result.getUses(),
                      [&](OpOperand &use) { return !find(use.getOwner()); });
}

bool Group::storesAny(linalg::GenericOp op) const {
  return llvm::any_of(op.getResults(),
                      [&](Value result) { return stores(result); });
}

size_t Group::countOperands() const {
  DenseSet<Value> operands;
  for (const Member &member : members) {
    linalg::GenericOp op = member.op;
    for (Value input : op.getInputs())
      if (!find(input.getDefiningOp()))
        operands.insert(input);
    for (Value result : op.getResults())
      if (stores(result))
        operands.insert(result);
  }
  return operands.size();
}

std::optional<Member> Group::mapLoops(const Group &own) const {
  Member member = own.members.front();
  linalg::GenericOp op = member.op;
  for (int &axis : member.axes)
    axis = axis == kNoAxis ? kNoAxis : kOpen;
  for (OpOperand &use : op->getUses()) {
    const Member *user = find(use.getOwner());
    // What a body reads by tensor.extract must be in memory beforehand.
    if (!user && find(use.getOwner()->getParentOfType<linalg::GenericOp>()))
      return std::nullopt;
    if (!user)
      continue;
    std::optional<SmallVector<int>> place = user->locate(use);
    if (!place)
      return std::nullopt;
    for (auto [expr, axis] : llvm::zip_equal(
             op.getIndexingMapMatchingResult(cast<OpResult>(use.get()))
                 .getResults(),
             *place)) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      int known = loop ? member.axes[loop.getPosition()] : kNoAxis;
      if (known != axis && (known != kOpen || axis == kNoAxis))
        return std::nullopt;
      if (loop)
        member.axes[loop.getPosition()] = axis;
    }
  }
  return member;
}

Axes Group::translate(const Member &member, Axes set) const {
  Axes result = 0;
  for (auto [local, axis] : llvm::zip_equal(members[0].axes, member.axes))
    if (axis >= 0 && (getAxes(local) & set))
      result |= getAxes(axis);
  return result;
}

bool Group::closeLoops(const Group &own, Member &member, Axes choice) {
  bool addsAxes = choice == 0;
  SmallVector<int> free = listAxes(choice & ~own.translate(member, ~Axes(0)));
  size_t next = 0;
  for (auto [local, axis] : llvm::zip_equal(own.members[0].axes, member.axes)) {
    if (axis != kOpen)
      continue;
    if (addsAxes) {
      axis = int(sizes.size());
      sizes.push_back(own.sizes[local]);
      continue;
    }
    if (next == free.size() || sizes[free[next]] != own.sizes[local])
      return false;
    axis = free[next++];
  }
  return next == free.size() && sizes.size() <= kMostAxes;
}

bool offload::holds(Operation *op, function_ref<bool(Operation *)> test) {
  return op
      ->walk([&](Operation *inner) { return WalkResult(failure(test(inner))); })
      .wasInterrupted();
}

bool offload::touchesMemory(Operation *op) {
  if (auto write = dyn_cast<WriteOp>(op))
    return bool(write.getMemory());
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op))
    return !isa<cf::AssertOp>(op) && !interface.hasNoEffect();
  return !isa<AxisOp>(op) &&
         !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

bool offload::isCheap(Operation *op) {
  if (isa_and_present<math::MathDialect>(op->getDialect()))
    return isa<math::AbsFOp, math::AbsIOp>(op);
  return isPure(op) && !isa<arith::DivFOp, arith::RemFOp>(op);
}

static bool bodyHolds(linalg::GenericOp op,
                      function_ref<bool(Operation *)> test) {
  return holds(op,
               [&](Operation *inner) { return inner != op && test(inner); });
}

bool offload::hasCheapBody(linalg::GenericOp op) {
  return !bodyHolds(op, [](Operation *inner) { return !isCheap(inner); });
}

bool offload::isArithmetic(linalg::GenericOp op) {
  return !bodyHolds(op, [](Operation *inner) {
    return isa<tensor::ExtractOp>(inner) || !isMemoryEffectFree(inner);
  });
}

bool offload::hasWindow(linalg::GenericOp op) {
  for (AffineMap map : op.getIndexingMapsArray())
    for (AffineExpr index : map.getResults())
      if (llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
            return index.isFunctionOfDim(loop);
          }) > 1)
        return true;
  return false;
}

unsigned offload::getElementBits(Value shaped) {
  Type element = getElementTypeOrSelf(shaped);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
}
