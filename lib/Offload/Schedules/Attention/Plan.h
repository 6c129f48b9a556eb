//===- Plan.h - The axes and tiles of attention -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_PLAN_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_PLAN_H

#include "Offload/Emit/TileCode.h"
#include "Offload/Schedules/Attention/Logit.h"
#include "Plan/MatrixPlan.h"

namespace mlir::lane::offload {

struct AttentionTiles {
  int64_t queries, keys, head, width;
  unsigned threads, stages;
  bool persists;
  /// The workgroups that stay on each multiprocessor.
  unsigned residents = 1;
  /// The workgroups that share the keys of each block of queries.
  int64_t parts = 1;
};

/// All that is decided about attention before its kernel is built.
class AttentionPlan {
public:
  AttentionPlan(const Target &target, const Fusion &fusion);

  /// Whether any schedule fits the chip.
  bool chooseSchedule();
  /// Takes the fields of a `lane.schedule` instead, and the model's for those
  /// that it lacks. `repairs` gets the one further field of a complete
  /// schedule.
  llvm::Error read(Attribute given, int64_t *repairs = nullptr);
  /// The sizes that a tile of queries or of keys may have.
  SmallVector<int64_t> listSizes(int axis) const;
  /// The axes of a tile, with their sizes in the schedule.
  Tiling getTiling(int rows, int columns) const;
  Tiling getRows() const { return {{query, key}, {schedule.queries, 1}}; }
  bool needsCheck() const { return logit.mask && logit.mask->needsCheck; }
  /// Whether the visible logits are the first product's sums, times a scale.
  bool hasPlainScores() const;

  const Target &target;
  const Fusion &fusion;
  Attention attention;
  int query, key, head, column;
  SmallVector<int> batch;
  Logit logit;
  AttentionTiles schedule;
  /// Of the queries, the keys and the values.
  SmallVector<TileOperand, 3> operands;

private:
  plan::Engine getEngine() const;
  bool isAsynchronous() const;
  void propose();
  int64_t chooseParts() const;
  void finish();
  void tile();
  int64_t countMostParts() const;
  unsigned countBytes() const;
};

/// The fusion's extras are the memory for the doubts, if the mask needs a
/// check, and for a kernel that `repairs` any magnitudes that bound the scores.
/// With several parts, they are those of `Partials`.
void launchAttention(KernelBuilder &b, const AttentionPlan &plan, bool repairs);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ATTENTION_PLAN_H
