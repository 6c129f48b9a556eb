//===- Batching.cpp - Finds ops that can be lowered together --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Batching.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::lane;

/// How far ahead to look, and how many ops' values may be live at once.
constexpr unsigned kWindow = 256, kMaxBatch = 32;

/// The values that `op` and the ops in it use.
static SmallVector<Value> getInputs(Operation *op) {
  SmallVector<Value> inputs;
  op->walk([&](Operation *inner) {
    llvm::append_range(inputs, inner->getOperands());
  });
  return inputs;
}

static bool mayWrite(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects =
      getEffectsRecursively(op);
  return !effects ||
         llvm::any_of(*effects,
                      [](const MemoryEffects::EffectInstance &effect) {
                        return !isa<MemoryEffects::Read>(effect.getEffect());
                      });
}

namespace {
class Batcher {
public:
  explicit Batcher(Operation *first) : batch({first}) {
    dependents.insert(first);
  }

  void visit(Operation *op, bool isCandidate);
  SmallVector<Operation *> batch;

private:
  bool hoistInputs(Operation *op);

  /// The batch, and the ops passed since that need one of its results.
  DenseSet<Operation *> dependents;
  /// The other ops passed since, and whether each can move above the batch.
  llvm::MapVector<Operation *, bool> passed;
  bool passedWrite = false;
};
} // namespace

bool Batcher::hoistInputs(Operation *op) {
  llvm::SetVector<Operation *> slice;
  slice.insert(op);
  for (unsigned next = 0; next < slice.size(); ++next) {
    for (Value input : getInputs(slice[next])) {
      auto *found = passed.find(input.getDefiningOp());
      if (found != passed.end() && !found->second)
        return false;
      if (found != passed.end())
        slice.insert(found->first);
    }
  }
  passed.remove_if([&](const std::pair<Operation *, bool> &entry) {
    if (!slice.contains(entry.first))
      return false;
    entry.first->moveBefore(batch.front());
    return true;
  });
  return true;
}

void Batcher::visit(Operation *op, bool isCandidate) {
  bool depends = llvm::any_of(getInputs(op), [&](Value input) {
    return dependents.contains(input.getDefiningOp());
  });
  if (isCandidate && !depends) {
    // While nothing has used a result, the batch can move down instead.
    bool sinks = dependents.size() == batch.size();
    if (sinks) {
      for (Operation *member : batch)
        member->moveBefore(op);
      passed.clear();
      passedWrite = false;
    }
    if (sinks || hoistInputs(op)) {
      op->moveAfter(batch.back());
      batch.push_back(op);
      dependents.insert(op);
      return;
    }
  }
  bool writes = mayWrite(op);
  if (depends)
    dependents.insert(op);
  else
    passed[op] = !writes &&
                 (!passedWrite || isPure(op) || isa<CrossLaneOpInterface>(op));
  passedWrite |= writes;
}

SmallVector<Operation *>
lane::gatherBatch(Operation *first, function_ref<bool(Operation *)> joins) {
  Batcher batcher(first);
  Operation *next = first->getNextNode();
  for (unsigned seen = 0;
       next && seen < kWindow && batcher.batch.size() < kMaxBatch; ++seen) {
    Operation *op = std::exchange(next, next->getNextNode());
    batcher.visit(op, joins(op));
  }
  return batcher.batch;
}

void lane::interleave(Block::iterator begin, Block::iterator end) {
  // The number of cross-lane instructions on the longest path to each op.
  llvm::MapVector<Operation *, unsigned> depths;
  for (Operation &op : llvm::make_range(begin, end)) {
    if (op.getNumResults() == 0 || op.getNumRegions() != 0)
      return;
    unsigned depth = 0;
    for (Value operand : op.getOperands())
      depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
    depths[&op] = depth + (isa<gpu::ShuffleOp>(op) || !isMemoryEffectFree(&op));
  }
  auto order = depths.takeVector();
  llvm::stable_sort(order, llvm::less_second());
  for (auto [op, depth] : order)
    op->moveBefore(op->getBlock(), end);
}
