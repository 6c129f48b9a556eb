//===- Barriers.cpp - Keeps the users of a buffer apart -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Spaces.h"
#include "Tiles/InFlight.h"
#include "Tiles/Scratch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::lane;
using tile::Fence;

/// What a multiply reads or adds to must not be written while it is in flight,
/// and none may be when the kernel ends.
static void placeDrains(const Kernel &kernel) {
  InFlight inFlight(kernel);
  for (auto op : kernel.collect<AccToTileOp>())
    inFlight.drainBefore(op, op);
  for (auto op : kernel.collect<tile::ToTensorMemoryOp>())
    for (auto multiply : kernel.collect<MmaOp>())
      if (notes::kColumn.find(multiply) == notes::kColumn.find(op))
        inFlight.drainBefore(op, multiply);
  // The same goes for metadata and scales, of which tensor memory holds one
  // multiply's.
  auto withExtras =
      llvm::filter_to_vector(kernel.collect<MmaOp>(),
                             [](MmaOp op) { return !op.getExtras().empty(); });
  for (MmaOp op : withExtras)
    for (MmaOp other : withExtras)
      if (other == op || getEngine(op) == plan::Engine::Tcgen05)
        inFlight.drainBefore(op, other);

  Operation *end = kernel.getBody().front().getTerminator();
  if (inFlight.countStages(end, kernel.getOp()) == 0)
    return;
  ImplicitLocOpBuilder b(end->getLoc(), end);
  if (auto roles = dyn_cast<tile::RolesOp>(end->getPrevNode()))
    b.setInsertionPointToEnd(&roles.getRoles().front().front());
  tile::DrainOp::create(b, 0U);
}

static bool isReadByEngine(OpOperand *use) {
  auto multiply = dyn_cast<MmaOp>(use->getOwner());
  return multiply && use->getOperandNumber() < 2 &&
         isAsynchronous(getEngine(multiply));
}

namespace {
/// The ops whose scratch some thread may still be reading.
struct Unfinished {
  void join(const Unfinished &other) { llvm::set_union(ops, other.ops); }
  bool operator==(const Unfinished &other) const { return ops == other.ops; }

  DenseSet<Operation *> ops;
};
} // namespace

/// Each op that writes scratch has a barrier before that is read. So it needs
/// another before the write only if no such barrier has come since a read.
static void protectScratch(const Kernel &kernel,
                           const DenseMap<Operation *, plan::Buffer> &buffers) {
  auto overlap = [&](Operation *lhs, Operation *rhs) {
    const plan::Buffer &first = buffers.at(lhs), &second = buffers.at(rhs);
    return first.offset < second.offset + second.size &&
           second.offset < first.offset + first.size;
  };
  // Tiles that are written in a row share the barrier after the last.
  auto isStaged = [&](Operation *op) {
    return isa<AccToTileOp>(op) && buffers.contains(op);
  };
  auto continuesRun = [&](Operation *op) {
    return isStaged(op) && isStaged(op->getNextNode());
  };
  InFlight inFlight(kernel);
  DenseSet<Operation *> hazards;
  Unfinished start;
  propagate(
      kernel.getBody().front(), start, [&](Operation *op, Unfinished &state) {
        if (buffers.contains(op) &&
            llvm::any_of(state.ops,
                         [&](Operation *other) { return overlap(op, other); }))
          hazards.insert(op);
        if ((buffers.contains(op) &&
             (hazards.contains(op) || !continuesRun(op))) ||
            isa<gpu::BarrierOp, tile::BarrierOp>(op))
          state.ops.clear();
        for (Operation *owner : llvm::make_first_range(buffers))
          if (isa<AccToTileOp>(owner)
                  ? llvm::is_contained(owner->getUsers(), op) ||
                        inFlight.countStages(op, owner) != 0
                  : owner == op)
            state.ops.insert(owner);
      });

  bool needsFence = false;
  for (Operation *op : kernel.collect()) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (hazards.contains(op))
      tile::BarrierOp::create(b);
    if (!isStaged(op))
      continue;
    needsFence |=
        llvm::any_of(llvm::make_pointer_range(op->getUses()), isReadByEngine);
    if (continuesRun(op))
      continue;
    b.setInsertionPointAfter(op);
    if (std::exchange(needsFence, false))
      tile::FenceOp::create(b, Fence::WorkgroupMemory);
    tile::BarrierOp::create(b);
  }
}

static bool writesGlobalMemory(Operation *op) {
  if (isa<CallOpInterface, AccForEachOp>(op))
    return true;
  SmallVector<MemoryEffects::EffectInstance> effects;
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op))
    interface.getEffects<MemoryEffects::Write>(effects);
  return llvm::any_of(effects, [](const MemoryEffects::EffectInstance &effect) {
    return effect.getValue() &&
           !effect.getValue().getDefiningOp<memref::AllocaOp>();
  });
}

namespace {
struct Written {
  void join(const Written &other) { isSet |= other.isSet; }
  bool operator==(const Written &other) const { return isSet == other.isSet; }

  bool isSet = false;
};
} // namespace

/// A copy by a tensor map is not ordered with what threads read and write,
/// unless a fence stands between them.
static void fenceRings(const Kernel &kernel) {
  DenseSet<Operation *> afterWrites;
  Written start;
  propagate(kernel.getBody().front(), start,
            [&](Operation *op, Written &state) {
              state.isSet |= writesGlobalMemory(op);
              if (state.isSet)
                afterWrites.insert(op);
            });

  for (auto ring : kernel.collect<RingOp>()) {
    if (RingPlan::get(ring).transport != tile::Transport::Maps)
      continue;
    bool isReadByThreads = llvm::any_of(
        llvm::seq(ring.getDescriptors().size()), [&](size_t number) {
          return !llvm::all_of(findReaders(ring, number), isReadByEngine);
        });
    for (Operation *user : ring->getUsers()) {
      ImplicitLocOpBuilder b(user->getLoc(), user);
      bool loads = isa<RingLoadOp>(user) && !notes::kLoaded.isOn(ring);
      if (loads && afterWrites.contains(user))
        tile::FenceOp::create(b, Fence::GlobalMemory);
      if ((loads || isa<tile::ReleaseOp>(user)) && isReadByThreads) {
        tile::FenceOp::create(b, Fence::WorkgroupMemory);
        tile::SyncOp::create(b, tile::Sync::Subgroup);
      }
    }
  }
}

/// Whether threads run `op`, and it may touch what `store` writes. Arguments
/// can be one buffer, so only the element type tells them apart.
static bool mayTouch(Operation *op, Operation *store) {
  Type element = getElementType(store->getOperand(1));
  if (auto load = dyn_cast<AccLoadOp>(op))
    return getElementType(load.getDescriptor()) == element;
  if (isa<AccMapOp, AccForEachOp>(op))
    return op->getRegion(0)
        .walk([&](Operation *inner) {
          return WalkResult(failure(mayTouch(inner, store)));
        })
        .wasInterrupted();
  return !isa<TileOpInterface>(op) && !isMemoryEffectFree(op) &&
         llvm::any_of(op->getOperandTypes(), [&](Type type) {
           auto memory = dyn_cast<MemRefType>(type);
           return memory && memory.getElementType() == element &&
                  isGlobalSpace(memory.getMemorySpace());
         });
}

/// An element may be read by other threads than the one that then stores it. A
/// store by a tensor map also needs a fence after any ordinary access.
static void protectStore(const Kernel &kernel, Operation *store) {
  auto follows = [&](auto update) {
    bool found = false;
    Written start;
    propagate(kernel.getBody().front(), start,
              [&](Operation *op, Written &state) {
                found |= op == store && state.isSet;
                state.isSet = update(op, state.isSet);
              });
    return found;
  };
  ImplicitLocOpBuilder b(store->getLoc(), store);
  if (follows([&](Operation *op, bool isSet) {
        return isa<AccLoadOp, AccMapOp, AccForEachOp>(op)
                   ? isSet || mayTouch(op, store)
                   : isSet && !isa<gpu::BarrierOp, tile::BarrierOp>(op);
      }))
    tile::BarrierOp::create(b);
  if (notes::kOffset.isOn(store) && follows([&](Operation *op, bool isSet) {
        return isSet || mayTouch(op, store);
      }))
    tile::FenceOp::create(b, Fence::GlobalMemory);
}

void lane::placeBarriers(const Kernel &kernel,
                         const DenseMap<Operation *, plan::Buffer> &buffers) {
  placeDrains(kernel);
  protectScratch(kernel, buffers);
  fenceRings(kernel);
  for (Operation *op : kernel.collect())
    if (isa<AccStoreOp, AccAddOp>(op))
      protectStore(kernel, op);
}
