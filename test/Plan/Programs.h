//===- Programs.h - Short programs of register-path moves -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These run the instruction table forward. The planner must then find its way
// back from the result alone.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TEST_PLAN_PROGRAMS_H
#define LANEWISE_TEST_PLAN_PROGRAMS_H

#include "Plan/MovePlan.h"

#include <random>

namespace mlir::lane::plan {

/// A request for what `steps` leave, whatever the fill is.
inline MoveRequest getResultOf(llvm::ArrayRef<Step> steps, unsigned waveSize,
                               FillKind fill) {
  MoveRequest request = {LaneMap(waveSize, kDead), {waveSize, 1}, fill};
  MovePlan plan;
  for (const Step &step : steps)
    plan.append(step);
  request.map = replay(plan, request)[plan.result];
  return request;
}

/// Whether `control` is one instruction that needs no other to feed it.
inline bool standsAlone(const Control &control) {
  return !control.instruction->has(kIndexed) &&
         !control.instruction->has(kUniformSource) &&
         control.instruction->opcode != Opcode::SwapAndSelect;
}

class RandomPrograms {
public:
  RandomPrograms(const Target &target, unsigned seed)
      : waveSize(target.getWaveSize()), random(seed) {
    for (const Control &control : Catalog::get(target).getRegisterPath()) {
      if (!standsAlone(control))
        continue;
      if (rows.empty() ||
          rows.back().front()->instruction != control.instruction)
        rows.emplace_back();
      rows.back().push_back(&control);
    }
  }

  unsigned below(size_t bound) { return random() % bound; }

  /// `control` with any selectors, and no mask.
  Step instantiate(const Control &control) {
    Step step{&control};
    step.sources = control.sources;
    if (!control.hasSelectors())
      return step;
    LaneMap choices = LaneMap::generate(
        waveSize, [&](unsigned) { return below(control.selectors.width); });
    step.sources = LaneMap::generate(waveSize, [&](unsigned lane) {
      return control.getBase(lane) + choices[lane % control.selectors.period];
    });
    return step;
  }

  /// Two instructions with any masks, wired in any way.
  MoveRequest drawPair() {
    Step steps[2];
    for (unsigned number : {0, 1}) {
      const std::vector<const Control *> &row = rows[below(rows.size())];
      Step &step = steps[number] = instantiate(*row[below(row.size())]);
      step.source = number == 1 && below(3) ? kFirstResult : kInput;
      step.old = below(kFirstResult + number);
      if (!step.control->instruction->has(kMasked))
        continue;
      step.zeroFill = below(2);
      if (below(2))
        step.lanes = getEnabledLanes(1 + below(15), 1 + below(15));
    }
    return getResultOf(steps, waveSize, FillKind(below(3)));
  }

  /// Leaves about `percent` of the lanes open.
  void punchHoles(MoveRequest &request, unsigned percent) {
    for (unsigned lane = 0; lane < waveSize; ++lane)
      if (below(100) < percent && request.map[lane] != kDead)
        request.map.set(lane, kAny);
  }

  MoveRequest drawAnyTable() {
    return {
        LaneMap::generate(waveSize, [&](unsigned) { return below(waveSize); }),
        {waveSize, 1}};
  }

private:
  unsigned waveSize;
  std::mt19937 random;
  std::vector<std::vector<const Control *>> rows;
};

} // namespace mlir::lane::plan

#endif // LANEWISE_TEST_PLAN_PROGRAMS_H
