//===- Plan.h - The tiles of a sum over scores ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_PLAN_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_PLAN_H

#include "Offload/Emit/TileCode.h"
#include "Offload/Schedules/Attention/Logit.h"
#include "Offload/Schedules/Scores/Match.h"

namespace mlir::lane::offload {

/// All that is decided before the kernel is built. A workgroup keeps some rows,
/// and takes steps along the axis of the sums.
struct ScoresPlan {
  ScoresPlan(const Target &target, const Fusion &fusion);

  /// Takes the model's schedule, but for the fields of `given`, which may be
  /// null.
  llvm::Error read(Attribute given);
  Tiling getTiling(int first, int second) const;
  Tiling getScores() const { return getTiling(row, sums.across); }
  Tiling getLine() const { return {{row, sums.across}, {1, step}}; }
  unsigned countThreads() const;
  bool isAsynchronous() const;

  const Target &target;
  const Fusion &fusion;
  ScoreSums sums;
  int row, column = kNoAxis;
  SmallVector<int> batch;
  /// Outside its band, all terms change nothing.
  std::optional<Mask> mask;
  int64_t rows = 0, step = 0, stages = 2, keptStages = 1;
  /// The first factor of each score. The second ones, and then those of the
  /// products that have none of these.
  SmallVector<TileOperand, 2> kept, streamed;
  /// Which of `streamed` each product takes.
  SmallVector<size_t, 2> sources;
  /// The inputs of the terms that have one element for each column of the
  /// scores, and come through the ring as tiles of one row.
  SmallVector<Access, 0> lines;
  /// Whether the groups of subgroups take turns at the matrix unit, and each
  /// goes on while its own multiplies run.
  bool overlaps = false;
  /// Whether the first factors stay in registers.
  bool holdsKept = false;

private:
  void tile();
  bool fits();
  bool takesWgmma() const;
  void findLines();
  void weighTerms();
  int64_t countColumns() const;
  void propose();
  void arrange();

  /// Whether the terms take about as long as the multiplies, and how many
  /// costly values they need beside a softmax.
  bool isHeavy = false;
  int64_t furtherTiles = 0;
};

void launchScores(KernelBuilder &b, const ScoresPlan &plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_PLAN_H
