//===- MovePlan.cpp - Replays and prices a plan ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/MovePlan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

constexpr LaneSet kFirstRow = 0xFFFF, kFirstBank = 0x000F000F000F000F;

LaneSet plan::getEnabledLanes(unsigned rowMask, unsigned bankMask) {
  LaneSet rows = 0, banks = 0;
  for (unsigned n = 0; n < 4; ++n) {
    rows |= (rowMask >> n & 1) * (kFirstRow << 16 * n);
    banks |= (bankMask >> n & 1) * (kFirstBank << 4 * n);
  }
  return rows & banks;
}

unsigned Step::getRowMask() const {
  unsigned mask = 0;
  for (unsigned n = 0; n < 4; ++n)
    mask |= unsigned((lanes & kFirstRow << 16 * n) != 0) << n;
  return mask;
}

unsigned Step::getBankMask() const {
  unsigned mask = 0;
  for (unsigned n = 0; n < 4; ++n)
    mask |= unsigned((lanes & kFirstBank << 4 * n) != 0) << n;
  return mask;
}

bool Step::readsOld() const {
  return ~lanes || (!zeroFill && sources.find(kFill));
}

bool Step::isFoldable() const {
  return control && control->instruction->has(kMasked) && !readsOld();
}

std::string Step::str() const {
  if (!control)
    return "select";
  std::string text = control->str();
  if (~lanes)
    text += llvm::formatv(" row_mask:{0:x} bank_mask:{1:x}", getRowMask(),
                          getBankMask());
  return text;
}

unsigned MovePlan::countMoves() const {
  return llvm::count_if(steps, [](const Step &step) { return step.control; });
}

LaneMap plan::execute(const Step &step, const LaneMap &source,
                      const LaneMap &old, const MoveRequest &request) {
  unsigned outside = ~request.cluster.getBits();
  return LaneMap::generate(source.size(), [&](unsigned lane) {
    if (!contains(step.lanes, lane))
      return old[lane];
    int from = step.control ? step.sources[lane] : int(lane);
    if (from == kFill && step.zeroFill)
      return request.fill == FillKind::Zero ? kFill : kAny;
    if (from == kFill)
      return old[lane];
    if (from == kDead || ((from ^ lane) & outside))
      return kDead;
    bool foreignFill = source[from] == kFill && from != int(lane) &&
                       request.fill == FillKind::Varying;
    return foreignFill ? kAny : source[from];
  });
}

llvm::SmallVector<LaneMap, 6> plan::replay(const MovePlan &plan,
                                           const MoveRequest &request) {
  unsigned waveSize = request.map.size();
  llvm::SmallVector<LaneMap, 6> registers = {LaneMap::getXor(waveSize, 0),
                                             LaneMap(waveSize, kFill)};
  for (const Step &step : plan.steps)
    registers.push_back(
        execute(step, registers[step.source], registers[step.old], request));
  return registers;
}

/// Whether the lanes that `step` claims to read are ones its encoding can name.
static bool isEncodable(const Step &step) {
  if (!step.control)
    return true;
  const Control &control = *step.control;
  if (step.lanes !=
      (control.instruction->has(kMasked)
           ? getEnabledLanes(step.getRowMask(), step.getBankMask())
           : ~LaneSet(0)))
    return false;
  if (!control.hasSelectors())
    return step.sources == control.sources;
  return llvm::all_of(llvm::seq(step.sources.size()), [&](unsigned lane) {
    unsigned selector = control.instruction->has(kIndexed)
                            ? step.index.evaluate(lane)
                            : step.sources[lane % control.selectors.period];
    return unsigned(step.sources[lane]) ==
           control.getBase(lane) + selector % control.selectors.width;
  });
}

bool plan::realises(const MovePlan &plan, const MoveRequest &request) {
  return llvm::all_of(plan.steps, isEncodable) &&
         replay(plan, request)[plan.result].getSatisfied(request.map) ==
             allLanes(request.map.size());
}

Cost plan::computeCost(const MovePlan &plan, const MoveRequest &request,
                       const Target &target) {
  Cost cost;
  for (auto [number, step] : llvm::enumerate(plan.steps)) {
    if (!step.control) {
      ++cost.issue;
      continue;
    }
    const Instruction &instruction = *step.control->instruction;
    cost += instruction.cost;
    cost.address += step.index.getCost();
    // DPP overwrites `old`, and others may still need the input or the fill.
    if (instruction.has(kMasked) && step.readsOld() && step.old < kFirstResult)
      ++cost.issue;
    if (instruction.has(kHazard) && target.has(Feature::DppWaitStates) &&
        number > 0 && step.source == kFirstResult + number - 1)
      cost.waitStates += kHazardWaitStates;
  }
  if (request.folds && !plan.steps.empty() && plan.steps.back().isFoldable())
    --cost.issue;
  return cost;
}
