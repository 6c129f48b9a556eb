//===- Rules.cpp - Misuse that shows without a run ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Rules.h"

#include "Tiles/Flow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

/// Accumulators are held in registers, of which a thread has at most 256 or
/// 512.
constexpr unsigned kMostElementsPerThread = 256;

/// Whether any of `pending` is plainly made of the thread's number.
/// `Uniformity` cannot serve, as it also doubts what it does not know, such as
/// a call.
static bool followsThread(SmallVector<Value> pending, DenseSet<Value> &seen) {
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!seen.insert(value).second ||
        isa<LaneDialect>(value.getType().getDialect()))
      continue;
    if (getThreadDimension(value) ||
        isa_and_present<gpu::LaneIdOp, gpu::SubgroupIdOp, gpu::GlobalIdOp>(op))
      return true;
    if (op && !isa<CrossLaneOpInterface>(op))
      llvm::append_range(pending, op->getOperands());
  }
  return false;
}

static LogicalResult checkPlace(const Kernel &kernel, Operation *op,
                                DenseSet<Value> &seen) {
  SmallVector<Value> inputs;
  if (auto stream = dyn_cast<RingStreamOp>(op))
    inputs = stream.getBody().front().getTerminator()->getOperands();
  for (Operation *outer = op; outer != kernel.getOp();
       outer = outer->getParentOp()) {
    if (isa<LoopLikeOpInterface>(outer) &&
        (isa<RingOp>(op) ||
         llvm::any_of(op->getUsers(), llvm::IsaPred<RingOp>)))
      return op->emitOpError(
          "is in a loop; make it before, with a batch dimension for what "
          "varies");
    if (!outer->getParentRegion()->hasOneBlock())
      return op->emitOpError(
          "is in a region of several blocks; write its control flow in scf");
    llvm::append_range(inputs, outer->getOperands());
  }
  if (followsThread(inputs, seen))
    return op->emitOpError(
        "depends on the thread's number, but all threads must run a tile op "
        "together, with the same operands");
  return success();
}

LogicalResult lane::checkTilePlaces(const Kernel &kernel) {
  SmallVector<TileOpInterface> ops = kernel.collect<TileOpInterface>();
  Operation *first = ops.front();
  if (!kernel.isEntry())
    return first->emitOpError(
        "must be in a gpu.launch or a kernel, or in a private function that "
        "one of those calls");
  if (!kernel.canAddGlobals())
    return first->emitOpError(
        "may need a global; run lane-lower on the enclosing module");
  if (!kernel.hasOnlyFullSubgroups())
    return first->emitOpError()
           << "needs a known block size that is a multiple of "
           << kernel.getWaveSize() << " on " << kernel.getTarget().getName();
  DenseSet<Value> uniform;
  for (Operation *op : ops)
    if (failed(checkPlace(kernel, op, uniform)))
      return failure();
  return success();
}

/// An op in `scope`, or in a function that it calls, that writes memory from
/// outside. Messages and assertions are let through.
static Operation *findWrite(Operation *scope, DenseSet<Operation *> &seen) {
  Operation *found = nullptr;
  scope->walk([&](Operation *op) {
    if (auto call = dyn_cast<CallOpInterface>(op))
      if (Operation *callee = call.resolveCallable();
          callee && seen.insert(callee).second && findWrite(callee, seen))
        found = op;
    auto interface = dyn_cast<MemoryEffectOpInterface>(op);
    SmallVector<MemoryEffects::EffectInstance> effects;
    if (interface && !isa<gpu::PrintfOp, cf::AssertOp>(op))
      interface.getEffects<MemoryEffects::Write>(effects);
    for (const MemoryEffects::EffectInstance &effect : effects) {
      Value memory = effect.getValue();
      if (memory && (!memory.getDefiningOp<memref::AllocaOp>() ||
                     !scope->isAncestor(memory.getDefiningOp())))
        found = op;
    }
  });
  return found;
}

static LogicalResult checkOnlyReads(Operation *op) {
  DenseSet<Operation *> seen;
  if (Operation *write = findWrite(op, seen))
    return write->emitOpError()
           << "writes memory, but the region of a "
           << op->getName().getStringRef()
           << " may run any number of times, in any thread; write it outside";
  return success();
}

static LogicalResult checkRing(RingOp ring) {
  if (llvm::none_of(ring->getUsers(), llvm::IsaPred<RingStreamOp>))
    return success();
  for (Operation *user : ring->getUsers())
    if (!isa<RingStreamOp>(user))
      return user->emitOpError(
          "takes a ring that has streams; load it only by those, and wait on "
          "the result of lane.ring_stream");
  return success();
}

static LogicalResult checkStream(RingStreamOp stream) {
  for (Operation *user : stream->getUsers())
    if (!isa<RingWaitOp>(user))
      return user->emitOpError("takes a stream, which only lane.ring_wait can");
  return checkOnlyReads(stream);
}

/// Whether `wait` is sure to leave the multiply before it in flight.
static bool leavesInFlight(MmaWaitOp wait) {
  auto multiply = wait.getAcc().getDefiningOp<MmaOp>();
  if (!multiply || multiply->getBlock() != wait->getBlock())
    return false;
  unsigned later = 0;
  for (Operation *op = multiply->getNextNode(); op != wait;
       op = op->getNextNode()) {
    // What may wait, or repeat a multiply, is left to the simulator.
    if (isa<MmaWaitOp>(op) ||
        (op->getNumRegions() != 0 && !isa<TileOpInterface>(op)))
      return false;
    later += isa<MmaOp>(op);
  }
  return later < wait.getPending();
}

static bool readsAccumulator(Operation *op) {
  return isa<TileOpInterface>(op) && !isa<MmaOp, MmaWaitOp>(op);
}

static LogicalResult checkWait(MmaWaitOp wait) {
  for (Operation *user : wait->getUsers())
    if (readsAccumulator(user) && leavesInFlight(wait))
      return (user->emitOpError("reads a multiply that is still in flight; "
                                "lower the 'pending' of its lane.mma_wait"))
                 .attachNote(wait.getLoc())
             << "this wait leaves the last " << wait.getPending()
             << " in flight";
  return success();
}

/// Reports a read of the result of a multiply that passes no wait at all.
static LogicalResult checkWaitsExist(const Kernel &kernel) {
  Flow flow(kernel);
  SetVector<Value> inFlight;
  for (auto op : kernel.collect<MmaOp>())
    inFlight.insert(op);
  for (size_t next = 0; next < inFlight.size(); ++next) {
    for (OpOperand &use : inFlight[next].getUses()) {
      inFlight.insert_range(flow.getTargets(use));
      if (readsAccumulator(use.getOwner()))
        return use.getOwner()->emitOpError(
            "reads a multiply that may be in flight; pass it through "
            "lane.mma_wait first");
    }
  }
  return success();
}

static LogicalResult checkSize(const Kernel &kernel, Operation *op) {
  if (op->getNumResults() != 1 || !isa<AccType>(op->getResult(0).getType()))
    return success();
  plan::Place shape = getShape(op->getResult(0));
  unsigned own = llvm::divideCeil(shape[0] * shape[1], kernel.getNumThreads());
  if (own <= kMostElementsPerThread)
    return success();
  return op->emitOpError() << "gives each of " << kernel.getNumThreads()
                           << " threads " << own << " elements, but at most "
                           << kMostElementsPerThread
                           << " fit; use more threads or a smaller tile";
}

/// What is not known yet is checked when the kernel runs.
static LogicalResult checkWindow(WindowDescriptorOp op) {
  ArrayRef<int64_t> shape = op.getSource().getType().getShape();
  int64_t all = std::clamp<int64_t>(shape.front(), 0, kMostPlaces + 1);
  for (auto [size, given, stride, before] :
       llvm::zip(shape.drop_front(), op.getPlaces(), op.getStrides(),
                 op.getBefore())) {
    int64_t places =
                std::max<int64_t>(getConstantIntValue(given).value_or(0), 0),
            room = kLongestSlide - std::abs(before);
    if (size > room || places > room / stride)
      return op.emitOpError()
             << "spans more than " << kLongestSlide
             << " elements of one dimension; describe it in parts";
    all = std::min(all * places, kMostPlaces + 1);
  }
  if (all <= kMostPlaces)
    return success();
  return op.emitOpError() << "has more than " << kMostPlaces
                          << " places; describe fewer images at a time";
}

LogicalResult lane::checkTileUses(const Kernel &kernel) {
  for (Operation *op : kernel.collect<TileOpInterface>())
    if (failed(checkSize(kernel, op)) ||
        failed(TypeSwitch<Operation *, LogicalResult>(op)
                   .Case<AccMapOp>(checkOnlyReads)
                   .Case<WindowDescriptorOp>(checkWindow)
                   .Case<RingOp>(checkRing)
                   .Case<RingStreamOp>(checkStream)
                   .Case<MmaWaitOp>(checkWait)
                   .Default([](Operation *) { return success(); })))
      return failure();
  return checkWaitsExist(kernel);
}
