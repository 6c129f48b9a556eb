//===- Isolation.cpp - Keeps tensors apart from memrefs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tensor is a value: that of a `bufferization.to_tensor` is what the memory
// held at that op. All earlier steps rely on that, and here it is made so.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Memories.h"
#include "Offload/Buffers/Steps.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/HostCode.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using bufferization::ToTensorOp;

namespace {
/// Ops are numbered at their start, and again at their end.
struct Period {
  bool overlaps(const Period &other) const {
    return first <= other.last && other.first <= last;
  }
  size_t first, last;
};

/// What an op does to a memory. A tensor over it counts as a lasting read.
struct Touch {
  Operation *op;
  Period period;
  Memory memory;
  bool writes = false;
};

class Isolator {
public:
  Isolator(func::FuncOp function, const Stores &stores);
  void run();

private:
  void addEffects(Operation *op);
  Period findLife(ToTensorOp load);
  void isolate(const Touch &own);

  func::FuncOp function;
  const Stores &stores;
  Memories memories;
  DenseMap<Operation *, Period> periods;
  /// Those of private memory, by its key, and under null all others.
  DenseMap<const void *, SmallVector<Touch, 0>> touches;
  /// The loads that a slice of is stored back over them.
  DenseSet<Operation *> shifted;
  SmallVector<ToTensorOp> changing;
};
} // namespace

static const void *getBucket(const Memory &memory) {
  return memory.reach == Memory::Reach::Private ? memory.key : nullptr;
}

Isolator::Isolator(func::FuncOp function, const Stores &stores)
    : function(function), stores(stores), memories(function) {
  size_t next = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      periods[op].first = next++;
    periods[op].last = next++;
  });
}

void Isolator::addEffects(Operation *op) {
  // All the threads of a kernel run at once.
  Operation *owner = findBodyOwner(op);
  auto add = [&](Value memref, bool writes) {
    Memory memory = memref ? memories.find(memref) : Memory();
    touches[getBucket(memory)].push_back(
        {op, periods[owner ? owner : op], memory, writes});
  };
  // A kernel reaches only the memrefs that it is given.
  auto addAll = [&](bool writes) {
    SetVector<Value> given;
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
      given.insert_range(launch.getKernelOperands());
    else if (auto around = op->getParentOfType<gpu::LaunchOp>();
             around && !isa<CallOpInterface>(op))
      getUsedValuesDefinedAbove(around.getBody(), given);
    else
      add({}, writes);
    for (Value value : given)
      if (isa<BaseMemRefType>(value.getType()))
        add(value, writes);
  };
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  if (!interface)
    return addAll(/*writes=*/true);
  SmallVector<MemoryEffects::EffectInstance> effects;
  interface.getEffects(effects);
  for (const MemoryEffects::EffectInstance &effect : effects) {
    if (isa<MemoryEffects::Allocate>(effect.getEffect()))
      continue;
    bool writes = !isa<MemoryEffects::Read>(effect.getEffect());
    if (!effect.getValue())
      addAll(writes);
    else if (isa<BaseMemRefType>(effect.getValue().getType()))
      add(effect.getValue(), writes);
  }
}

/// For as long as any tensor that could share the memory of `load` is needed.
Period Isolator::findLife(ToTensorOp load) {
  Period life = periods[load], always = periods[function];
  Operation *store = stores.lookup(load);
  if (store)
    life.last = periods[store].last;
  // Each with whether it may be only a part of the memory.
  SetVector<std::pair<Value, int>> sharers;
  sharers.insert({load, false});
  for (size_t next = 0; next < sharers.size(); ++next) {
    auto [tensor, isPart] = sharers[next];
    for (OpOperand &use : tensor.getUses()) {
      Operation *user = use.getOwner(), *giver = user;
      if (user == store && isPart)
        shifted.insert(load);
      if (user->hasTrait<OpTrait::IsTerminator>())
        giver = user->getParentOp();
      auto exposure = dyn_cast<fuse::ExposeOp>(user);
      if (giver->isAncestor(load) || (exposure && !exposure.getReadOnly()))
        return always;
      ValueRange results = giver->getResults();
      if (auto tied = dyn_cast<FusionOp>(user))
        results = tied->getResults().slice(use.getOperandNumber(), 1);
      for (Value result : results)
        if (isa<TensorType>(result.getType()) ||
            (isa<BaseMemRefType>(result.getType()) &&
             (exposure || !isa<TensorType>(tensor.getType()))))
          sharers.insert(
              {result, isPart || isa<tensor::ExtractSliceOp>(user) ||
                           (giver->getNumRegions() != 0 &&
                            !isa<FusionOp, LoopLikeOpInterface>(giver))});
      // A loop that began after the load did needs the tensor to its end.
      user = load->getBlock()->findAncestorOpInBlock(*user);
      if (!user)
        return always;
      life.last = std::max(life.last, periods[user].last);
    }
  }
  return life;
}

void Isolator::isolate(const Touch &own) {
  auto load = cast<ToTensorOp>(own.op);
  bool isSeen = false, changes = false;
  for (const Touch &other : touches[getBucket(own.memory)]) {
    if (other.op == own.op || !other.period.overlaps(own.period) ||
        !other.memory.mayOverlap(own.memory))
      continue;
    if (other.op == stores.lookup(load) &&
        other.period.last == own.period.last && !shifted.contains(load))
      continue;
    isSeen = true;
    changes |= other.writes;
  }
  if (isSeen)
    load.setWritable(false);
  if (changes)
    changing.push_back(load);
}

void Isolator::run() {
  SmallVector<Touch, 0> loads;
  function.getBody().walk([&](Operation *op) {
    if (auto load = dyn_cast<ToTensorOp>(op)) {
      Touch touch = {op, findLife(load), memories.find(load.getBuffer())};
      touches[getBucket(touch.memory)].push_back(loads.emplace_back(touch));
    } else if (touchesMemory(op)) {
      addEffects(op);
    }
  });
  for (const Touch &load : loads)
    isolate(load);
  for (const Touch &load : loads)
    cast<ToTensorOp>(load.op).setRestrict(true);
  Sizes sizes(function);
  for (ToTensorOp load : changing) {
    CodeBuilder b(load.getLoc(), load->getNextNode());
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(load->getUses()));
    Value copy =
        createCopy(b, sizes, load, createEmpty(b, sizes, load)).getResult(0);
    // A tensor that is only written over needs no elements.
    bool isRead = llvm::any_of(uses, [](OpOperand *use) {
      auto user = dyn_cast<FusionOp>(use->getOwner());
      return !user || !isWhole(user, use->getOperandNumber());
    });
    if (isRead) {
      emitFallback(load.getLoc(), Stage::Offload, "Snapshot")
          << "this tensor is copied, as its memory may be written while it is "
             "still needed";
    } else {
      auto unused = copy.getDefiningOp<FusionOp>();
      copy = unused.getOutputs().front();
      unused.erase();
    }
    for (OpOperand *use : uses)
      use->set(copy);
  }
}

void offload::isolateTensors(func::FuncOp function, const Stores &stores) {
  Isolator(function, stores).run();
}
