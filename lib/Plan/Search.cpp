//===- Search.cpp - Searches for the best plan for a lane map -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The search is exhaustive over plans of one or two register-path instructions,
// however the second is wired to the first. Next it tries two moves merged by
// selects, and only then the crossbar.
//
//===----------------------------------------------------------------------===//

#include "Plan/Search.h"

#include "Plan/Fit.h"
#include "Plan/Memo.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

/// Every distinct set of lanes that DPP's masks can enable, widest first.
static llvm::SmallVector<LaneSet> getMasks(unsigned waveSize) {
  llvm::SmallVector<LaneSet> masks;
  for (unsigned rows = (1U << waveSize / 16) - 1; rows; --rows)
    for (unsigned banks = 15; banks; --banks)
      masks.push_back(getEnabledLanes(rows, banks));
  return masks;
}

Search::Search(const Target &target, const MoveRequest &request)
    : target(target), catalog(Catalog::get(target)),
      controls(catalog.getRegisterPath()), request(request), map(request.map),
      all(allLanes(map.size())), masks(getMasks(map.size())),
      inputs(replay(MovePlan(), request)),
      sourced(lanesWhere(map.size(),
                         [&](unsigned lane) { return map[lane] >= 0; })),
      filled(map.find(kFill)),
      canBeZero(all & ~sourced &
                ~(request.fill == FillKind::Zero ? 0 : filled)) {
  for (auto [number, control] : llvm::enumerate(controls))
    if (control.hasSelectors())
      flexible.push_back(number);
}

Search::Rank Search::getRank(const MovePlan &plan) const {
  unsigned instructions = plan.steps.size();
  for (const Step &step : plan.steps) {
    instructions += step.index.getCost();
    if (step.control)
      instructions +=
          step.control->instruction->opcode == Opcode::SwapAndSelect;
  }
  return {std::min(instructions, 3U), plan.cost.total(), plan.countMoves()};
}

void Search::offer(MovePlan plan) {
  if (!completeWithSelects(plan, request))
    return;
  plan.cost = computeCost(plan, request, target);
  if (Rank rank = getRank(plan); !best || rank < bestRank) {
    best = std::move(plan);
    bestRank = rank;
  }
}

bool Search::accepts(const Control &control, const MovePlan &prefix,
                     Register source) const {
  if (!control.instruction->has(kUniformSource))
    return source != kFillRegister || request.fill != FillKind::Varying;
  if (request.cluster.size != map.size() || source == kInput)
    return false;
  if (source == kFillRegister)
    return request.fill != FillKind::Varying;
  const Control *producer = prefix.steps[source - kFirstResult].control;
  return producer && producer->instruction->has(kUniformResult);
}

/// Offers the plans that are `prefix`, `control` and, if allowed, selects.
void Search::tryLast(const MovePlan &prefix, const Control &control,
                     bool withSelects) {
  llvm::SmallVector<LaneMap, 6> registers = replay(prefix, request);
  llvm::SmallVector<LaneSet, 6> satisfied;
  for (const LaneMap &contents : registers)
    satisfied.push_back(withSelects ? contents.getSatisfied(map) : 0);
  bool hasOld = !control.hasSelectors() && (control.instruction->has(kMasked) ||
                                            control.sources.find(kFill));

  auto tryWiring = [&](Register source, Register old, LaneSet selected) {
    std::optional<Step> step = fit(control, map.with(selected, kDead),
                                   registers[source], registers[old], request);
    if (!step)
      return false;
    step->source = source;
    step->old = old;
    resolveIndex(*step);
    MovePlan plan = prefix;
    plan.append(std::move(*step));
    offer(std::move(plan));
    return true;
  };

  // Lanes that may hold anything are better left to the move than selected.
  LaneSet open = map.find(kAny), anywhere = 0;
  for (LaneSet lanes : satisfied)
    anywhere |= lanes;
  for (Register source = 0; source < registers.size(); ++source) {
    if (!accepts(control, prefix, source))
      continue;
    for (Register old = 0; old < (hasOld ? registers.size() : 1); ++old) {
      if (tryWiring(source, old, 0) || !withSelects ||
          !tryWiring(source, old, anywhere))
        continue;
      for (LaneSet lanes : satisfied)
        tryWiring(source, old, lanes & ~open);
    }
  }
}

ControlSet Search::getAbleToLeave(const LaneMap &wanted) const {
  ControlSet set = ControlSet::getFull();
  for (unsigned lane = 0; lane < map.size() && set.any(); ++lane)
    if (wanted[lane] >= 0)
      set &= catalog.getAbleToBring(lane, wanted[lane]);
  return set;
}

ControlSet Search::getAbleToPrecede(const Control &second) const {
  ControlSet set = ControlSet::getFull();
  for (unsigned lane = 0; lane < map.size() && set.any(); ++lane) {
    if (map[lane] < 0)
      continue;
    unsigned relay = second.sources[lane] < 0 ? lane : second.sources[lane];
    set &= catalog.getAbleToBring(lane, map[lane]) |
           catalog.getAbleToBring(relay, map[lane]);
  }
  return set;
}

void Search::forEach(const ControlSet &set,
                     llvm::function_ref<void(const Control &)> fn) const {
  set.forEach([&](unsigned number) {
    if (number < controls.size())
      fn(controls[number]);
  });
}

/// `control` applied to the input, with selectors that serve as many lanes as
/// come first to each.
std::optional<MovePlan> Search::getPlainMove(const Control &control) const {
  if (control.instruction->has(kIndexed) ||
      !accepts(control, MovePlan(), kInput))
    return std::nullopt;
  Step step{&control};
  step.zeroFill = control.instruction->has(kMasked);
  step.sources = control.sources;
  if (control.hasSelectors()) {
    auto [period, width, flip] = control.selectors;
    step.sources = LaneMap::generate(
        map.size(), [&, period = period, width = width](unsigned lane) {
          for (unsigned peer = lane % period; peer < map.size(); peer += period)
            if (unsigned offset = map[peer] - control.getBase(peer);
                map[peer] != int(peer) && offset < width)
              return control.getBase(lane) + offset;
          return control.getBase(lane) + lane % width;
        });
  }
  MovePlan plan;
  plan.append(std::move(step));
  return plan;
}

/// Tries `second` on a select between the input and the result of `prefix`.
void Search::tryMixedSource(MovePlan prefix, const Control &second) {
  LaneMap moved = replay(prefix, request).back();
  Step select;
  select.source = kFirstResult;
  select.lanes = 0;
  for (unsigned lane = 0; lane < map.size(); ++lane) {
    int from = second.sources[lane], wanted = map[lane];
    if (from >= 0 && wanted >= 0 && wanted != from && wanted != int(lane) &&
        wanted != moved[lane])
      select.lanes |= laneBit(from);
  }
  prefix.append(select);
  tryLast(prefix, second, /*withSelects=*/true);
}

void Search::searchMerges() {
  // Bounds the work on maps that many pairs fit.
  constexpr unsigned kEnoughMerges = 32;
  unsigned tried = 0;
  for (auto &[second, firsts] : seconds)
    forEach(firsts, [&, second = second](const Control &first) {
      if (first.hasSelectors() || (best && tried++ >= kEnoughMerges))
        return;
      if (std::optional<MovePlan> prefix = getPlainMove(first)) {
        tryLast(*prefix, *second, /*withSelects=*/true);
        if (!best)
          tryMixedSource(*prefix, *second);
      }
    });

  if (flexible.empty())
    return;
  LaneSet unmoved = inputs[kInput].getSatisfied(map) | filled;
  // Selectors reach across half a wave at most, so the first move must bring
  // each value at least into the half that wants it.
  constexpr unsigned kHalf = kMaxLanes / 2;
  ControlSet firsts = ControlSet::getFull();
  for (unsigned lane = 0; lane < map.size() && firsts.any(); ++lane) {
    if (map[lane] < 0 || (map[lane] ^ lane) < kHalf)
      continue;
    ControlSet able;
    for (unsigned relay = 0; relay < kHalf; ++relay)
      able |= catalog.getAbleToBring((lane & kHalf) + relay, map[lane]);
    firsts &= able;
  }
  for (auto [index, first] : llvm::enumerate(controls)) {
    std::optional<MovePlan> prefix =
        firsts[index] ? getPlainMove(first) : std::nullopt;
    if (!prefix)
      continue;
    LaneMap moved =
        execute(prefix->steps[0], inputs[kInput], inputs[kInput], request);
    LaneMap rest = map.with(unmoved | moved.getSatisfied(map), kDead);
    for (unsigned number : flexible) {
      const Control *second = &controls[number];
      if (best &&
          (second->instruction->has(kIndexed) || tried >= 2 * kEnoughMerges))
        continue;
      if (fit(*second, rest, inputs[kInput], moved, request) ||
          fit(*second, rest, moved, moved, request)) {
        tryLast(*prefix, *second, /*withSelects=*/true);
        tried = std::max(tried, kEnoughMerges) + 1;
      }
    }
  }
}

MovePlan Search::run() {
  for (Register operand : {kInput, kFillRegister}) {
    MovePlan plan;
    plan.result = operand;
    offer(plan);
  }
  if (best)
    return *best;

  forEach(getAbleToLeave(map), [&](const Control &control) {
    tryLast(MovePlan(), control, /*withSelects=*/true);
  });
  bool unbeatable =
      hasPlanOf(1) || (best && hasPlanOf(2) && best->cost.total() <= 1);
  if (!unbeatable)
    searchPairs();
  if (!hasPlanOf(2))
    searchMerges();
  if (best)
    return *best;

  LaneMap rest = map.with(inputs[kInput].getSatisfied(map) | filled, kDead);
  for (const Control &control : catalog.getCrossbar())
    if (!control.hasSelectors() && !hasPlanOf(1) &&
        fit(control, rest, inputs[kInput], inputs[kInput], request))
      tryLast(MovePlan(), control, /*withSelects=*/true);
  MovePlan gather = planGather(target, request);
  return best && best->cost.total() <= gather.cost.total() ? *best : gather;
}

std::shared_ptr<const MovePlan> plan::planMove(const Target &target,
                                               const MoveRequest &request) {
  static Memo<MovePlan> plans;
  std::string key = makeKey(target, request.map, request.cluster.getBits(),
                            request.fill, uint8_t(request.folds));
  return plans.get(key, [&] { return Search(target, request).run(); });
}
