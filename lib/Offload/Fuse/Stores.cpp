//===- Stores.cpp - Lets the stores of tensors wait -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Memories.h"
#include "Offload/Fuse/Group.h"
#include "Offload/Fuse/Steps.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

void offload::sinkStores(Block &block, const Memories &memories) {
  // No store passes `barrier`. The loads between it and here come last first.
  Operation *barrier = &block.back();
  SmallVector<std::pair<Operation *, Memory>> loads;
  DenseSet<const void *> loaded;
  for (auto load : block.getOps<bufferization::ToTensorOp>())
    loaded.insert(memories.find(load.getBuffer()).key);
  // The first of the stores that have gathered before the barrier.
  Operation *front = barrier;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(op);
    if (auto load = dyn_cast<bufferization::ToTensorOp>(op)) {
      loads.emplace_back(load, memories.find(load.getBuffer()));
    } else if (store && op.getNumResults() == 0) {
      Memory memory = memories.find(store.getDest());
      // Upstream asks for `restrict` on each load, so programs also say it of
      // arguments that they only take turns at.
      if (memory.reach == Memory::Reach::Restricted)
        memory.reach = Memory::Reach::Shared;
      auto reader = llvm::find_if(llvm::reverse(loads), [&](const auto &load) {
        return load.second.mayOverlap(memory);
      });
      if (reader != loads.rend()) {
        barrier = front = reader->first;
        loads.erase(loads.begin(), reader.base());
      }
      // The results of a function may be stored in any order. One that replaces
      // an argument comes last, as another may be that argument's old value.
      bool comesLast =
          memory.reach == Memory::Reach::Private && loaded.contains(memory.key);
      op.moveBefore(comesLast ? barrier : front);
      if (!comesLast || front == barrier)
        front = &op;
    } else if (holds(&op, touchesMemory)) {
      barrier = front = &op;
      loads.clear();
    }
  }
}

void offload::sinkUpdates(Editor &editor, Block &block) {
  // The first of the next ops that touch memory.
  Operation *front = &block.back();
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (holds(op, touchesMemory))
      front = op;
    auto fusion = dyn_cast<FusionOp>(op);
    if (!fusion || front == op || !op->hasOneUse() ||
        &findSchedule(fusion) != &getMapSchedule())
      continue;
    auto store =
        dyn_cast<bufferization::MaterializeInDestinationOp>(*op->user_begin());
    SetVector<Value> read = editor.findReadOrigins(op);
    auto load = read.size() == 1
                    ? read.front().getDefiningOp<bufferization::ToTensorOp>()
                    : nullptr;
    if (store && load && store.getDest() == load.getBuffer())
      editor.moveBefore(op, front);
  }
}
