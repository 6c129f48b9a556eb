//===- AttentionPlan.h - The axes and tiles of attention --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ATTENTIONPLAN_H
#define LANEWISE_LIB_OFFLOAD_ATTENTIONPLAN_H

#include "Offload/AttentionLogit.h"
#include "Offload/TileCode.h"

namespace mlir::lane::offload {

struct AttentionSchedule {
  int64_t queries, keys, head, width;
  unsigned threads, stages;
  bool persists;
};

/// All that is decided about attention before its kernel is built.
class AttentionPlan {
public:
  AttentionPlan(KernelBuilder &b, const Fusion &fusion);

  /// Whether any schedule fits the chip.
  bool chooseSchedule();
  /// The axes of a tile, with their sizes in the schedule.
  Tiling getTiling(int rows, int columns) const;
  Tiling getRows() const { return {{query, key}, {schedule.queries, 1}}; }
  bool needsCheck() const { return logit.mask && logit.mask->needsCheck; }
  /// Whether the visible logits are the first product's sums, times a scale.
  bool hasPlainScores() const;

  KernelBuilder &b;
  const Fusion &fusion;
  Attention attention;
  int query, key, head, column;
  SmallVector<int> batch;
  Logit logit;
  AttentionSchedule schedule;
  /// Of the queries, the keys and the values.
  SmallVector<TileOperand, 3> operands;

private:
  void tile();
  unsigned countBytes() const;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ATTENTIONPLAN_H
