//===- Gather.cpp - The plan that fits any lane map -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/Fit.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

static Register appendFixed(MovePlan &plan, const Control &control) {
  Step step{&control};
  step.sources = control.sources;
  return plan.append(step);
}

/// Gathers the entries that `lanes` want from `source`, if there are any.
static void appendGather(MovePlan &plan, const Control &gather, Register source,
                         LaneSet lanes, const MoveRequest &request) {
  LaneMap contents = replay(plan, request)[source];
  std::optional<Step> step =
      fit(gather, request.map.with(~lanes, kDead), contents, contents, request);
  // The caller's replay reports a map whose sources leave their cluster.
  if (!step)
    return;
  step->source = source;
  resolveIndex(*step);
  plan.append(std::move(*step));
}

MovePlan plan::planGather(const Target &target, const MoveRequest &request) {
  const Catalog &catalog = Catalog::get(target);
  const Control &gather = *catalog.find(Opcode::Gather);
  const LaneMap &map = request.map;
  LaneSet far = lanesWhere(map.size(), [&](unsigned lane) {
    return map[lane] >= 0 && (map[lane] ^ lane) >= gather.selectors.width;
  });
  LaneSet near = ~far & ~map.find(kFill);
  bool nearLanesMove = lanesWhere(map.size(), [&](unsigned lane) {
    return contains(near, lane) && !satisfies(int(lane), map[lane]);
  });

  MovePlan plan;
  if (nearLanesMove || !far)
    appendGather(plan, gather, kInput, near, request);
  plan.bridgesHalves = far;
  if (const Control *swapHalves = catalog.find(Opcode::Permlane64);
      far && swapHalves) {
    appendGather(plan, gather, appendFixed(plan, *swapHalves), far, request);
    far = 0;
  }
  // With nothing that crosses the halves, each far source is read on its own.
  while (far) {
    int source = map[llvm::countr_zero(far)];
    Step select;
    select.old = plan.result;
    select.source = appendFixed(plan, *catalog.find(Opcode::ReadLane, source));
    select.lanes = map.find(source) & far;
    plan.append(select);
    far &= ~select.lanes;
  }
  completeWithSelects(plan, request);
  plan.cost = computeCost(plan, request, target);
  return plan;
}
