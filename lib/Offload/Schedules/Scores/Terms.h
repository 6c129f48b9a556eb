//===- Terms.h - The terms of one step over scores --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_TERMS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_TERMS_H

#include "Offload/Schedules/Scores/Plan.h"

namespace mlir::lane::offload {

/// Turns tiles of scores into tiles of terms.
class Terms {
public:
  /// At the start of the kernel.
  Terms(KernelBuilder &b, const ScoresPlan &plan);

  /// Before the first step of a block of rows.
  void start(Point &outer, const Band &own);
  /// `scores` are in flight, and no other multiply is after them. `lines` has a
  /// tile for each of the plan's.
  Tuple compute(Point &outer, ValueRange scores, ValueRange lines) const;

private:
  /// Some tiles, and the value of the formula that each is.
  struct Known {
    void add(Value value, Value tile) {
      values.push_back(value);
      tiles.push_back(tile);
    }

    Tuple values, tiles;
  };
  /// What a step does about the mask.
  enum Way : uint8_t { IsWhole, HidesByBounds, HidesAsWritten };

  bool isEarly(Value value) const;
  void findShared();
  Tuple computeEach(Point &outer, const Known &known, ValueRange lines,
                    ValueRange values, bool addsTerms) const;
  Value computeOne(Point &outer, const Known &known, Way way, Value value,
                   TileFormula::Finisher finish) const;
  Value toTerm(Point &outer, Way way, size_t number, Value value,
               Expression column) const;

  KernelBuilder &b;
  const ScoresPlan &plan;
  const Fusion &fusion;
  const ScoreSums &sums;
  TileResults formula;
  /// The values that get tiles of their own.
  Tuple early, late;
  Band band;
  /// The inputs that are the same in all steps.
  Known ofRows;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCORES_TERMS_H
