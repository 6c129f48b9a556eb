//===- Streams.cpp - Turns streams into loads -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Streams.h"

#include "Support/Expression.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::lane;

void lane::createLoad(ImplicitLocOpBuilder &b, RingStreamOp stream,
                      Value number) {
  Block &body = stream.getBody().front();
  IRMapping mapping;
  mapping.map(body.getArgument(0), number);
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
  auto indices = llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value index) { return mapping.lookupOrDefault(index); });
  SmallVector<ValueRange> lists;
  ValueRange rest = indices;
  for (Value descriptor : findRing(stream).getDescriptors()) {
    size_t rank = descriptor.getDefiningOp<DescriptorOpInterface>()
                      .getSource()
                      .getType()
                      .getRank();
    lists.push_back(rest.take_front(rank));
    rest = rest.drop_front(rank);
  }
  RingLoadOp::create(b, stream.getLoc(), stream.getRing(), lists);
}

void lane::createLoads(ImplicitLocOpBuilder &b, RingStreamOp stream,
                       Value count) {
  Expression end = Expression::ofUnsigned(b, count).toI32();
  auto loop = scf::ForOp::create(b, end.of(0), end, end.of(1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  createLoad(b, stream,
             Expression::ofUnsigned(b, loop.getInductionVar()).toIndex());
}

/// The op before which to issue the load that follows `wait`.
static Operation *findPlaceToLoad(Operation *wait, RingOp ring,
                                  unsigned ahead) {
  // Other rings that are waited for at once share the barrier, and must not
  // have to count this load.
  Operation *next = wait->getNextNode();
  while (isa<RingWaitOp>(next) && findRing(next->getOperand(0)) != ring)
    next = next->getNextNode();
  // A copy that has time to spare is issued while the multiplies drain, rather
  // than while the matrix unit idles behind the barrier.
  if (ahead > 1 && RingPlan::get(ring).transport == tile::Transport::Chunks)
    while (isa<MmaOp>(next))
      next = next->getNextNode();
  return next;
}

/// Whether `wait` surely takes the last load of `stream`.
static bool isLast(RingStreamOp stream, Operation *wait) {
  Block *block = stream->getBlock();
  return wait->getBlock() == block &&
         llvm::none_of(stream->getUsers(), [&](Operation *other) {
           return wait->isBeforeInBlock(block->findAncestorOpInBlock(*other));
         });
}

void lane::pipelineStreams(const Kernel &kernel, RingOp ring) {
  InFlight inFlight(kernel);
  // The stages that multiplies may hold, beside the one that is waited for.
  unsigned behind = 0;
  for (Operation *stream : ring->getUsers()) {
    behind = std::max(behind + 1, inFlight.countStages(stream, ring)) - 1;
    for (Operation *wait : stream->getUsers())
      behind = std::max(behind, inFlight.countStages(wait, ring));
  }
  // Registers hold the load that is in flight, and more stages would only wait.
  if (RingPlan plan = RingPlan::get(ring);
      plan.transport == tile::Transport::Registers && plan.stages > 2) {
    ImplicitLocOpBuilder before(ring.getLoc(), ring);
    ring.getStagesMutable().set(arith::ConstantIndexOp::create(before, 2));
  }
  unsigned stages = RingPlan::get(ring).stages,
           ahead = stages - 1 - std::min(behind, stages - 1);
  notes::kStreamed.set(ring, ahead);

  auto b = ImplicitLocOpBuilder::atBlockBegin(ring.getLoc(),
                                              &kernel.getBody().front());
  Value counter = memref::AllocaOp::create(
      b, MemRefType::get(
             {}, b.getI32Type(), AffineMap(),
             b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Private)));
  for (Operation *user : llvm::to_vector(ring->getUsers())) {
    auto stream = cast<RingStreamOp>(user);
    b.setInsertionPoint(stream);
    b.setLoc(stream.getLoc());
    Expression count = Expression::ofUnsigned(b, stream.getCount()).toI32();
    memref::StoreOp::create(b, count.of(ahead), counter);
    if (ahead != 0)
      createLoads(b, stream, count.apply<arith::MinSIOp>(ahead));
    for (Operation *wait : stream->getUsers()) {
      if (ahead != 0 && isLast(stream, wait))
        continue;
      // After the wait, all threads are known to be done with the stage before.
      b.setInsertionPoint(ahead == 0 ? wait
                                     : findPlaceToLoad(wait, ring, ahead));
      Expression next =
          Expression::ofUnsigned(b, memref::LoadOp::create(b, counter));
      memref::StoreOp::create(b, next + 1, counter);
      b.setInsertionPointToStart(
          scf::IfOp::create(b, next < count).thenBlock());
      createLoad(b, stream, next.toIndex());
    }
    stream.replaceAllUsesWith(ring.getResult());
    stream.erase();
  }
}

namespace {
/// The most stages that have been waited for and not given back.
struct Held {
  void join(const Held &other) { stages = std::max(stages, other.stages); }
  bool operator==(const Held &other) const { return stages == other.stages; }

  unsigned stages = 0;
};
} // namespace

void lane::placeReleases(const Kernel &kernel, RingOp ring) {
  InFlight inFlight(kernel);
  SmallVector<Value> tiles;
  for (Operation *stream : ring->getUsers())
    for (Operation *wait : stream->getUsers())
      llvm::append_range(tiles, wait->getResults());
  auto waitsForRing = [&](Operation *op) {
    return isa<RingWaitOp>(op) && findRing(op->getOperand(0)) == ring;
  };

  // Before each op: what may be held, and what must be kept.
  llvm::MapVector<Operation *, std::pair<unsigned, unsigned>> releases;
  Held start;
  unsigned stages = RingPlan::get(ring).stages;
  propagate(kernel.getBody().front(), start, [&](Operation *op, Held &held) {
    if (held.stages != 0 && ring->getParentOp()->isProperAncestor(op)) {
      bool isLive = !waitsForRing(op) && llvm::any_of(tiles, [&](Value tile) {
        return isLiveAt(tile, op);
      });
      unsigned keep =
          std::max<unsigned>(isLive, inFlight.countStages(op, ring));
      if (held.stages > keep)
        releases[op] = {held.stages, keep};
      held.stages = std::min(held.stages, keep);
    }
    held.stages = std::min(stages, held.stages + waitsForRing(op));
  });
  for (auto [op, counts] : releases) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (auto [held, keep] = counts; held > keep; --held)
      tile::ReleaseOp::create(b, ring, keep);
  }
}
