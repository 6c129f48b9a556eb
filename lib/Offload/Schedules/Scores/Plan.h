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
  unsigned countThreads() const;

  const Target &target;
  const Fusion &fusion;
  ScoreSums sums;
  int row, column = kNoAxis;
  SmallVector<int> batch;
  /// Outside its band, all terms change nothing.
  std::optional<Mask> mask;
  int64_t rows = 0, step = 0, stages = 2;
  /// The first factor of each score. The second ones, and then those of the
  /// products that have none of these.
  SmallVector<TileOperand, 2> kept, streamed;
  /// Which of `streamed` each product takes.
  SmallVector<size_t, 2> sources;

private:
  void tile();
  bool fits();
  bool isAsynchronous() const;
};

void launchScores(KernelBuilder &b, const ScoresPlan &plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_PLAN_H
