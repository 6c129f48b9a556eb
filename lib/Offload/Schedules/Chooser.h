//===- Chooser.h - Builds the choice among schedules ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_CHOOSER_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_CHOOSER_H

#include "Offload/Emit/HostBuilder.h"
#include "Offload/Schedules/Schedule.h"
#include "llvm/ADT/Any.h"
#include <set>

namespace mlir::lane::offload {

/// Builds the host code that replaces a fusion.
class Chooser : public HostBuilder {
public:
  using HostBuilder::HostBuilder;

  /// Puts a copy of the fusion here, with a complete schedule. It has only
  /// `parts`, if those are given.
  void pick(DictionaryAttr schedule, ValueRange extras = {},
            ArrayRef<Block *> parts = {});
  /// Takes a fusion that has just been built here, to be scheduled in its turn.
  void enqueue(FusionOp fresh);
  /// Does that to a copy of the fusion that has only `part`.
  void splitOff(std::unique_ptr<Block> part);

  /// Adds to what `explain` says of the fusion.
  void note(const Twine &text) { notes.insert(text.str()); }

  SetVector<std::string, std::vector<std::string>, std::set<std::string>> notes;
  SmallVector<FusionOp> queue;
  bool hasPicked = false;
  /// What the schedule keeps from one fusion to the next.
  llvm::Any *memo = nullptr;
};

/// Multiplies by reciprocals where that gives the same bits, and in a softmax
/// that `isRows`. If such a softmax has results of 16 bits, it also takes the
/// hardware's exponential.
void shortenQuotients(Block &part, bool isRows);

/// Takes cheaper formulas for the math whose result is rounded to 16 bits.
void coarsenMath(Block &part);
/// Does that to each `tanh` and each division by a constant that vary along the
/// axes of `scores`. Their errors are far below those of scores from 16 bits.
/// `fusion` is then out of date.
void coarsenLogits(const Fusion &fusion, Axes scores);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_CHOOSER_H
