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
// Pairs are not enumerated. For each second instruction with fixed sources the
// search works backward to what the first must leave, and `Catalog`'s bit sets
// name the few controls that could. A second instruction with free selectors is
// fitted to each first one instead.
//
//===----------------------------------------------------------------------===//

#include "Plan/Fit.h"
#include "Plan/Memo.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;
using ControlSet = Catalog::ControlSet;

/// The pair search stops improving on a plan after this many others.
constexpr unsigned kEnoughPairs = 8;

/// Every distinct set of lanes that DPP's masks can enable, widest first.
static llvm::SmallVector<LaneSet> getMasks(unsigned waveSize) {
  llvm::SmallVector<LaneSet> masks;
  for (unsigned rows = (1U << waveSize / 16) - 1; rows; --rows)
    for (unsigned banks = 15; banks; --banks)
      masks.push_back(getEnabledLanes(rows, banks));
  return masks;
}

/// Adds `wanted` to what `lane` must hold, unless it conflicts.
static bool require(LaneMap &needs, unsigned lane, int wanted) {
  if (satisfies(wanted, needs[lane]))
    needs.set(lane, wanted);
  return satisfies(needs[lane], wanted);
}

namespace {
class Search {
public:
  Search(const Target &target, const MoveRequest &request)
      : target(target), catalog(Catalog::get(target)),
        controls(catalog.getRegisterPath()), request(request), map(request.map),
        all(allLanes(map.size())), masks(getMasks(map.size())),
        inputs(replay(MovePlan(), request)) {}

  MovePlan run();

private:
  /// Plans of one or two instructions come first, whatever the others cost.
  using Rank = std::tuple<unsigned, int, unsigned>;
  Rank getRank(const MovePlan &plan) const;
  void offer(MovePlan plan);
  bool hasPlanOf(unsigned instructions) const {
    return best && std::get<0>(bestRank) <= instructions;
  }

  bool accepts(const Control &control, const MovePlan &prefix,
               Register source) const;
  void tryLast(const MovePlan &prefix, const Control &control,
               bool withSelects);

  ControlSet getAbleToLeave(const LaneMap &wanted) const;
  ControlSet getAbleToPrecede(const Control &second) const;
  template <typename Fn>
  void forEach(const ControlSet &set, Fn fn) const;

  void searchBackward(const Control &second, const ControlSet &firsts,
                      Register source, Register old);
  bool tryFirst(const Control &second, const LaneMap &needs);
  void searchForward(const Control &second);
  void searchPairs();

  std::optional<MovePlan> getPlainMove(const Control &control) const;
  void tryMixedSource(MovePlan prefix, const Control &second);
  void searchMerges();

  const Target &target;
  const Catalog &catalog;
  llvm::ArrayRef<Control> controls;
  const MoveRequest &request;
  const LaneMap &map;
  LaneSet all;
  llvm::SmallVector<LaneSet> masks;
  llvm::SmallVector<LaneMap, 6> inputs;

  /// The second instructions with fixed sources that some first one may serve.
  std::vector<std::pair<const Control *, ControlSet>> seconds;
  unsigned numPairs = 0;
  std::optional<MovePlan> best;
  Rank bestRank;
};
} // namespace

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
  ControlSet set = ControlSet().set();
  for (unsigned lane = 0; lane < map.size() && set.any(); ++lane)
    if (wanted[lane] >= 0)
      set &= catalog.getAbleToBring(lane, wanted[lane]);
  return set;
}

ControlSet Search::getAbleToPrecede(const Control &second) const {
  ControlSet set = ControlSet().set();
  for (unsigned lane = 0; lane < map.size() && set.any(); ++lane) {
    if (map[lane] < 0)
      continue;
    unsigned relay = second.sources[lane] < 0 ? lane : second.sources[lane];
    set &= catalog.getAbleToBring(lane, map[lane]) |
           catalog.getAbleToBring(relay, map[lane]);
  }
  return set;
}

template <typename Fn>
void Search::forEach(const ControlSet &set, Fn fn) const {
  if (set.none())
    return;
  for (auto [number, control] : llvm::enumerate(controls))
    if (set[number])
      fn(control);
}

//===----------------------------------------------------------------------===//
// Two instructions
//===----------------------------------------------------------------------===//

static bool isImmediate(const Control &control) {
  return !control.instruction->has(kIndexed) &&
         control.instruction->opcode != Opcode::SwapAndSelect;
}

/// Offers `second` after each first instruction that leaves `needs`.
bool Search::tryFirst(const Control &second, const LaneMap &needs) {
  unsigned before = numPairs;
  forEach(getAbleToLeave(needs), [&](const Control &first) {
    if (!isImmediate(first) || numPairs > before + 1)
      return;
    for (Register source : {kInput, kFillRegister}) {
      if (!accepts(first, MovePlan(), source))
        continue;
      for (Register old : {kInput, kFillRegister}) {
        if (first.hasSelectors() && (source != kInput || old != kInput))
          continue;
        std::optional<Step> step =
            fit(first, needs, inputs[source], inputs[old], request);
        if (!step)
          continue;
        step->source = source;
        step->old = old;
        MovePlan prefix;
        prefix.append(std::move(*step));
        tryLast(prefix, second, /*withSelects=*/false);
        numPairs += hasPlanOf(2);
      }
    }
  });
  return numPairs > before;
}

/// Searches the pairs that end in `second` wired to `source` and `old`.
void Search::searchBackward(const Control &second, const ControlSet &firsts,
                            Register source, Register old) {
  // Which lanes could come right through each of the two operands.
  auto canSupply = [&](Register operand, unsigned from, unsigned lane) {
    int wanted = map[lane];
    if (wanted == kDead)
      return true;
    if (((from ^ lane) & ~request.cluster.getBits()) ||
        (wanted == kFill && from != lane && request.fill == FillKind::Varying))
      return false;
    if (operand != kFirstResult)
      return satisfies(inputs[operand][from], wanted);
    return wanted < 0 || (catalog.getAbleToBring(from, wanted) & firsts).any();
  };
  LaneSet sourceless = second.sources.find(kFill);
  LaneSet canKeep = lanesWhere(
      map.size(), [&](unsigned lane) { return canSupply(old, lane, lane); });
  LaneSet canRead = lanesWhere(map.size(), [&](unsigned lane) {
    int from = second.sources[lane];
    return from < 0 ? map[lane] == kDead : canSupply(source, from, lane);
  });
  LaneSet canBeZero =
      LaneMap(map.size(), request.fill == FillKind::Zero ? kFill : kAny)
          .getSatisfied(map);

  auto tryMask = [&](LaneSet enabled, bool zeroFill) {
    LaneSet read = enabled & ~sourceless & all;
    LaneSet zeroed = zeroFill ? enabled & sourceless : 0;
    LaneSet kept = all & ~read & ~zeroed;
    if ((read & ~canRead) || (zeroed & ~canBeZero) || (kept & ~canKeep))
      return false;
    LaneMap needs(map.size(), kDead);
    for (unsigned lane = 0; lane < map.size(); ++lane) {
      bool reads = contains(read, lane);
      if (map[lane] != kDead && !contains(zeroed, lane) &&
          (reads ? source : old) == kFirstResult &&
          !require(needs, reads ? second.sources[lane] : lane, map[lane]))
        return false;
    }
    return tryFirst(second, needs);
  };

  bool masked = second.instruction->has(kMasked);
  for (bool zeroFill : {true, false}) {
    if (zeroFill && !(masked && sourceless))
      continue;
    if (tryMask(all, zeroFill) || !masked)
      return;
    // With a fixed `old`, enabling as little as possible asks the least of the
    // first instruction.
    if (old != kFirstResult)
      tryMask(getEnclosingMask(all & ~canKeep), zeroFill);
    else
      (void)llvm::any_of(llvm::drop_begin(masks),
                         [&](LaneSet mask) { return tryMask(mask, zeroFill); });
  }
}

/// Searches the pairs that end in `second`, which has free selectors.
void Search::searchForward(const Control &second) {
  // Lanes that share a selector must find their values at the same offset.
  ControlSet firsts = ControlSet().set();
  auto [period, width, flip] = second.selectors;
  for (unsigned slot = 0; slot < period && firsts.any(); ++slot) {
    ControlSet some;
    for (unsigned choice = 0; choice < width; ++choice) {
      ControlSet every = firsts;
      for (unsigned lane = slot; lane < map.size(); lane += period)
        if (map[lane] >= 0)
          every &=
              catalog.getAbleToBring(second.getBase(lane) + choice, map[lane]);
      some |= every;
    }
    firsts = some;
  }

  // Two instructions with selectors compose to one, so those are left out.
  auto tryFirstStep = [&](const Step &first) {
    LaneMap held =
        execute(first, inputs[first.source], inputs[first.old], request);
    if (!fit(second, map, held, held, request))
      return;
    MovePlan prefix;
    prefix.append(first);
    tryLast(prefix, second, /*withSelects=*/false);
    ++numPairs;
  };
  forEach(firsts, [&](const Control &first) {
    if (first.hasSelectors() || !isImmediate(first))
      return;
    bool masked = first.instruction->has(kMasked);
    bool hasZero = masked && first.sources.find(kFill);
    Step step{&first};
    step.sources = first.sources;
    for (LaneSet mask : llvm::ArrayRef(masks).take_front(masked ? -1 : 1)) {
      step.lanes = mask == all ? ~LaneSet(0) : mask;
      for (unsigned form = 0; form < 8 && numPairs < kEnoughPairs; ++form) {
        step.source = form & 1;
        step.old = form >> 1 & 1;
        step.zeroFill = form >> 2;
        bool usesFill =
            step.source == kFillRegister || step.old == kFillRegister;
        if ((!step.zeroFill || hasZero) && (!usesFill || map.find(kFill)) &&
            accepts(first, MovePlan(), step.source))
          tryFirstStep(step);
      }
    }
  });
}

void Search::searchPairs() {
  for (const Control &second : controls)
    if (!second.hasSelectors())
      if (ControlSet firsts = getAbleToPrecede(second); firsts.any())
        seconds.emplace_back(&second, firsts);

  constexpr std::pair<Register, Register> wirings[] = {
      {kFirstResult, kInput},
      {kFirstResult, kFillRegister},
      {kInput, kFirstResult},
      {kFillRegister, kFirstResult},
      {kFirstResult, kFirstResult}};
  for (auto [source, old] : wirings) {
    if ((source == kFillRegister || old == kFillRegister) && !map.find(kFill))
      continue;
    for (auto &[second, firsts] : seconds)
      if (isImmediate(*second) && numPairs < kEnoughPairs)
        searchBackward(*second, firsts, source, old);
  }
  for (const Control &second : controls)
    if (second.hasSelectors() && isImmediate(second) && !hasPlanOf(2))
      searchForward(second);
}

//===----------------------------------------------------------------------===//
// Two moves and selects
//===----------------------------------------------------------------------===//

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

  llvm::SmallVector<const Control *> flexible;
  for (const Control &control : controls)
    if (control.hasSelectors())
      flexible.push_back(&control);
  if (flexible.empty())
    return;
  LaneSet unmoved = inputs[kInput].getSatisfied(map) | map.find(kFill);
  for (const Control &first : controls) {
    std::optional<MovePlan> prefix = getPlainMove(first);
    if (!prefix)
      continue;
    LaneMap moved =
        execute(prefix->steps[0], inputs[kInput], inputs[kInput], request);
    LaneMap rest = map.with(unmoved | moved.getSatisfied(map), kDead);
    for (const Control *second : flexible) {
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
  bool unbeatable = hasPlanOf(1) || (hasPlanOf(2) && best->cost.total() <= 1);
  if (!unbeatable)
    searchPairs();
  if (!hasPlanOf(2))
    searchMerges();
  if (best)
    return *best;

  LaneMap moving =
      map.with(inputs[kInput].getSatisfied(map) | map.find(kFill), kDead);
  for (const Control &control : catalog.getCrossbar())
    if (!control.hasSelectors() && !hasPlanOf(1) &&
        fit(control, moving, inputs[kInput], inputs[kInput], request))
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
