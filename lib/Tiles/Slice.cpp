//===- Slice.cpp - The part of a kernel that loaders need -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Slice.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;

static Value findBuffer(Value memory) {
  while (auto view = memory.getDefiningOp<ViewLikeOpInterface>())
    memory = view.getViewSource();
  return memory;
}

template <typename Effect>
static SmallVector<Value> findBuffers(Operation *op) {
  SmallVector<MemoryEffects::EffectInstance> effects;
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op))
    interface.getEffects<Effect>(effects);
  SmallVector<Value> buffers;
  for (const MemoryEffects::EffectInstance &effect : effects)
    if (effect.getValue())
      buffers.push_back(findBuffer(effect.getValue()));
  return buffers;
}

/// Only some of the values that these carry may be needed.
static bool isControl(Operation *op) { return isa<scf::ForOp, scf::IfOp>(op); }

Slice::Slice(const Kernel &kernel, RingOp ring) : kernel(kernel) {
  for (Operation *op : kernel.collect())
    written.insert_range(findBuffers<MemoryEffects::Write>(op));
  for (Operation *stream : ring->getUsers())
    add(stream);
  while (!pending.empty())
    add(pending.pop_back_val());
}

bool Slice::canRepeat(Operation *root) const {
  DenseSet<Operation *> seen = {root};
  SmallVector<Operation *> scopes = {root};
  auto check = [&](Operation *op) -> WalkResult {
    if (auto call = dyn_cast<CallOpInterface>(op)) {
      auto callee =
          dyn_cast_if_present<FunctionOpInterface>(call.resolveCallable());
      if (callee && seen.insert(callee).second)
        scopes.push_back(callee);
      return success(callee && !callee.isExternal());
    }
    if (isa<DescriptorOpInterface, RingOp, RingStreamOp, FunctionOpInterface>(
            op) ||
        op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
      return success();
    if (isa<TileOpInterface, CrossLaneOpInterface, gpu::ThreadIdOp>(op))
      return failure();
    auto interface = dyn_cast<MemoryEffectOpInterface>(op);
    return success(
        interface &&
        (interface.hasNoEffect() ||
         interface.onlyHasEffect<MemoryEffects::Read>()) &&
        llvm::none_of(findBuffers<MemoryEffects::Read>(op),
                      [&](Value buffer) { return written.contains(buffer); }));
  };
  while (!scopes.empty())
    if (scopes.pop_back_val()->walk(check).wasInterrupted())
      return false;
  return true;
}

void Slice::add(Operation *op) {
  if (op == kernel.getOp() || !kernel.getOp()->isAncestor(op) ||
      !ops.insert(op).second)
    return;
  add(op->getParentOp());
  if (isControl(op)) {
    llvm::append_range(
        pending, op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1));
    return;
  }
  llvm::append_range(pending, op->getOperands());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { pending.push_back(use->get()); });
  if (!canRepeat(op) ||
      (!isa<RingStreamOp>(op) && op->walk([](RingStreamOp) {
                                     return WalkResult::interrupt();
                                   }).wasInterrupted()))
    obstacle = op;
}

void Slice::add(Value value) {
  if (!values.insert(value).second)
    return;
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  add(op);
  if (!isControl(op) || !ops.contains(op))
    return;
  auto loop = dyn_cast<scf::ForOp>(op);
  if (argument) {
    if (argument != loop.getInductionVar())
      pending.push_back(loop.getTiedLoopResult(argument));
    return;
  }
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (loop)
    pending.push_back(loop.getInitArgs()[number]);
  for (Region &region : op->getRegions())
    pending.push_back(region.front().getTerminator()->getOperand(number));
}

void Slice::cloneControl(OpBuilder &builder, Operation *op,
                         IRMapping &mapping) const {
  auto kept = llvm::filter_to_vector(
      op->getResults(), [&](Value result) { return values.contains(result); });
  auto pick = [&](ValueRange all) {
    return llvm::map_to_vector(kept, [&](OpResult result) {
      return mapping.lookupOrDefault(all[result.getResultNumber()]);
    });
  };
  auto operand = [&](unsigned number) {
    return mapping.lookupOrDefault(op->getOperand(number));
  };
  Operation *copy = nullptr;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    auto fresh = scf::ForOp::create(
        builder, op->getLoc(), operand(0), operand(1), operand(2),
        pick(loop.getInitArgs()),
        [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
    mapping.map(loop.getInductionVar(), fresh.getInductionVar());
    for (auto [result, carried] : llvm::zip(kept, fresh.getRegionIterArgs()))
      mapping.map(loop.getRegionIterArg(result.getResultNumber()), carried);
    copy = fresh;
  } else {
    copy = scf::IfOp::create(
        builder, op->getLoc(),
        llvm::map_to_vector(kept,
                            [](Value result) { return result.getType(); }),
        operand(0), /*addThenBlock=*/true,
        /*addElseBlock=*/!op->getRegion(1).empty());
  }
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    OpBuilder inner = OpBuilder::atBlockEnd(&to.front());
    clone(inner, from.front(), mapping);
    scf::YieldOp::create(inner, op->getLoc(),
                         pick(from.front().getTerminator()->getOperands()));
  }
  mapping.map(kept, copy->getResults());
}

void Slice::clone(OpBuilder &builder, Block &block, IRMapping &mapping) const {
  for (Operation &op : block) {
    if (ops.contains(&op) && isControl(&op))
      cloneControl(builder, &op, mapping);
    else if (ops.contains(&op))
      builder.clone(op, mapping);
  }
}
