//===- Fit.cpp - Fits one instruction to a lane map -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/Fit.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

LaneSet plan::getEnclosingMask(LaneSet lanes) {
  Step step;
  step.lanes = lanes;
  return getEnabledLanes(step.getRowMask(), step.getBankMask());
}

/// Whether `lane` gets what is `wanted` by reading lane `from` of `source`.
static bool delivers(unsigned lane, unsigned from, const LaneMap &source,
                     int wanted, const MoveRequest &request) {
  if (wanted == kDead)
    return true;
  if (wanted == kFill && from != lane && request.fill == FillKind::Varying)
    return false;
  return !((lane ^ from) & ~request.cluster.getBits()) &&
         satisfies(source[from], wanted);
}

static std::optional<Step> fitSelectors(const Control &control,
                                        const LaneMap &wanted,
                                        const LaneMap &source,
                                        const MoveRequest &request) {
  auto [period, width, flip] = control.selectors;
  unsigned waveSize = wanted.size();
  LaneMap sources(waveSize, kAny);
  for (unsigned slot = 0; slot < std::min(period, waveSize); ++slot) {
    LaneSet choices = allLanes(width);
    for (unsigned lane = slot; lane < waveSize && choices; lane += period) {
      if (wanted[lane] == kDead)
        continue;
      for (LaneSet rest = choices; rest; rest &= rest - 1) {
        unsigned choice = llvm::countr_zero(rest);
        if (!delivers(lane, control.getBase(lane) + choice, source,
                      wanted[lane], request))
          choices &= ~laneBit(choice);
      }
    }
    if (!choices)
      return std::nullopt;
    if (choices == allLanes(width) && control.instruction->has(kIndexed))
      continue;
    unsigned choice = contains(choices, slot % width)
                          ? slot % width
                          : llvm::countr_zero(choices);
    for (unsigned lane = slot; lane < waveSize; lane += period)
      sources.set(lane, int(control.getBase(lane) + choice));
  }
  Step step{&control};
  step.sources = sources;
  return step;
}

std::optional<Step> plan::fit(const Control &control, const LaneMap &wanted,
                              const LaneMap &source, const LaneMap &old,
                              const MoveRequest &request) {
  if (control.hasSelectors())
    return fitSelectors(control, wanted, source, request);

  // The lanes that go wrong if they are enabled, with and without zero fill,
  // and those that go wrong if they are not.
  bool masked = control.instruction->has(kMasked);
  int zero = request.fill == FillKind::Zero ? kFill : kAny;
  LaneSet wrongWithOld = 0, wrongWithZero = 0, needed = 0;
  for (unsigned lane = 0; lane < wanted.size(); ++lane) {
    int from = control.sources[lane], want = wanted[lane];
    bool keeps = satisfies(old[lane], want);
    bool withOld = keeps, withZero = satisfies(zero, want);
    if (from != kFill)
      withOld = withZero = from == kDead
                               ? want == kDead
                               : delivers(lane, from, source, want, request);
    if (!withOld && !(masked && (keeps || withZero)))
      return std::nullopt;
    wrongWithOld |= LaneSet(!withOld) << lane;
    wrongWithZero |= LaneSet(!withZero) << lane;
    needed |= LaneSet(!keeps) << lane;
  }

  // All lanes enabled, with zero fill, is the form that folds into its user.
  for (LaneSet lanes : {~LaneSet(0), getEnclosingMask(needed)}) {
    for (bool zeroFill : {masked, false}) {
      if (lanes & (zeroFill ? wrongWithZero : wrongWithOld))
        continue;
      Step step{&control};
      step.lanes = lanes;
      step.zeroFill = zeroFill;
      step.sources = control.sources;
      return step;
    }
  }
  return std::nullopt;
}

void plan::resolveIndex(Step &step) {
  const Control &control = *step.control;
  if (!control.instruction->has(kIndexed))
    return;
  unsigned width = control.selectors.width;
  step.index = LaneFormula::synthesize(step.sources, llvm::Log2_32(width));
  step.sources = LaneMap::generate(step.sources.size(), [&](unsigned lane) {
    return control.getBase(lane) + step.index.evaluate(lane) % width;
  });
}

bool plan::completeWithSelects(MovePlan &plan, const MoveRequest &request) {
  llvm::SmallVector<LaneSet, 6> satisfied;
  for (const LaneMap &contents : replay(plan, request))
    satisfied.push_back(contents.getSatisfied(request.map));
  LaneSet missing = allLanes(request.map.size()) & ~satisfied[plan.result];
  while (missing) {
    auto *best = llvm::max_element(satisfied, [&](LaneSet a, LaneSet b) {
      return llvm::popcount(a & missing) < llvm::popcount(b & missing);
    });
    if (!(*best & missing))
      return false;
    Step select;
    select.source = best - satisfied.begin();
    select.old = plan.result;
    select.lanes = *best & missing;
    plan.append(select);
    missing &= ~*best;
  }
  return true;
}
