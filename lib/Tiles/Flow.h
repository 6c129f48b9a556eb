//===- Flow.h - How values and states pass through scf ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_FLOW_H
#define LANEWISE_LIB_TILES_FLOW_H

#include "Plan/Packing.h"
#include "Tiles/Notes.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::lane {

/// Where control flow hands each accumulator on to.
class Flow {
public:
  explicit Flow(const Kernel &kernel);

  SmallVector<Value> getTargets(OpOperand &use) const {
    return targets.lookup(&use);
  }
  /// The first value that is handed on to `target`; null if none is.
  Value getSource(Value target) const;
  /// The tile op that `acc` first comes from, and whose layout it has.
  Operation *findOrigin(Value acc) const;

private:
  DenseMap<OpOperand *, SmallVector<Value>> targets;
  DenseMap<Value, OpOperand *> sources;
};

/// Numbers the ops of a kernel, to tell which buffers are in use at one time.
class Timeline {
public:
  explicit Timeline(const Kernel &kernel);

  /// A buffer that is in use while `op` runs.
  plan::Buffer start(Operation *op, unsigned size, unsigned alignment) const;
  /// Keeps `buffer` in use while `op` runs.
  void extend(plan::Buffer &buffer, Operation *op) const;
  /// Keeps it until `use`, and all through the loops that may come back there.
  void extend(plan::Buffer &buffer, OpOperand &use) const;

private:
  DenseMap<Operation *, std::pair<unsigned, unsigned>> spans;
};

/// Whether an op from `op` on may use `value`, before that is defined anew.
bool isLiveAt(Value value, Operation *op);

/// Whether one of the regions of `op` is sure to run.
bool entersRegion(Operation *op);

/// Carries `state` through `block`, calling `visit` before each op and before
/// its regions. Where ways meet, their states are joined; loops are repeated
/// until that changes nothing. A default `State` adds nothing to a join.
template <typename State, typename Visit>
void propagate(Block &block, State &state, Visit &&visit) {
  for (Operation &op : block) {
    visit(&op, state);
    if (op.getNumRegions() == 0 || isa<TileOpInterface>(op))
      continue;
    bool isLoop = isa<LoopLikeOpInterface>(op);
    State before;
    do {
      before = state;
      if (entersRegion(&op))
        state = State();
      for (Region &region : op.getRegions()) {
        State inner = before;
        if (region.hasOneBlock())
          propagate(region.front(), inner, visit);
        state.join(inner);
      }
    } while (isLoop && !(state == before));
  }
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_FLOW_H
