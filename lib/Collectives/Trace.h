//===- Trace.h - What was chosen for an op, and at what cost ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_TRACE_H
#define LANEWISE_LIB_COLLECTIVES_TRACE_H

#include "Plan/MovePlan.h"
#include "Plan/TileLayout.h"
#include "mlir/IR/Location.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::lane {

struct Trace {
  Trace(Location location, std::string title, Target target)
      : location(location), title(std::move(title)), target(std::move(target)) {
  }

  /// Records `plan`, which moves `words` registers.
  void add(const plan::MovePlan &plan, const plan::MoveRequest &request,
           unsigned words);

  /// Records `count` instructions, each of which does the work of `gathers`.
  void add(const Twine &instruction, unsigned count, int cost,
           unsigned gathers);

  /// One sentence, for a remark.
  std::string str() const;

  Location location;
  std::string title;
  Target target;
  llvm::MapVector<std::string, unsigned, std::map<std::string, unsigned>>
      instructions;
  SmallVector<std::pair<plan::MovePlan, plan::MoveRequest>, 0> moves;
  int cost = 0, gatherCost = 0;
  /// For an op that moves nothing between lanes, this stands for all the rest.
  std::string summary;
  /// For the picture of a multiply or of a ring.
  std::optional<plan::TileLayout> layout;
  unsigned stages = 0;
};

/// Draws the moves of `traces`, with lanes as columns and moves as arrows, and
/// their layouts and pipelines.
void drawSvg(ArrayRef<Trace> traces, raw_ostream &os);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_TRACE_H
