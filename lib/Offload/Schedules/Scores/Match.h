//===- Match.h - Sums over a function of products ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_MATCH_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_MATCH_H

#include "Offload/Analysis/Contraction.h"

namespace mlir::lane::offload {

struct Group;
class Grouping;

/// Reductions along one axis, whose terms are functions of some products with
/// short sums, the *scores*. The gradients of attention are of this kind, and
/// so are the statistics of its rows.
struct ScoreSums {
  /// The longest sum of a score, and the most columns of all results together.
  static constexpr int64_t kWidest = 256;
  static std::optional<ScoreSums> match(const Fusion &fusion);

  /// The second factor of each has the axis `across`.
  SmallVector<Contraction, 2> scores;
  /// The reductions are either products, whose first factors are the
  /// functions, or else `totals`.
  SmallVector<Contraction, 2> products;
  SmallVector<const Reduction *> totals;
  /// The function of each.
  Tuple terms;
  int across;
  /// The axes that could be the rows of a tile, and its columns.
  Axes rows, columns;
};

/// Adds to `group` copies of all the ops from its reduction back to the scores,
/// if nothing else needs those in memory.
bool recomputeScores(Grouping &grouping, Group &group);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_MATCH_H
