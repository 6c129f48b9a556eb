//===- SearchPairs.cpp - Finds plans of two instructions ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Pairs are not enumerated. For each second instruction with fixed sources the
// search works backward to what the first must leave, and `Catalog`'s bit sets
// name the few controls that could. A second instruction with free selectors is
// fitted to each first one instead.
//
//===----------------------------------------------------------------------===//

#include "Plan/Fit.h"
#include "Plan/Search.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"

using namespace mlir::lane;
using namespace mlir::lane::plan;

/// The pair search stops improving on a plan after this many others.
constexpr unsigned kEnoughPairs = 8;

/// Adds `wanted` to what `lane` must hold, unless it conflicts.
static bool require(LaneMap &needs, unsigned lane, int wanted) {
  if (satisfies(wanted, needs[lane]))
    needs.set(lane, wanted);
  return satisfies(needs[lane], wanted);
}

static bool isImmediate(const Control &control) {
  return !control.instruction->has(kIndexed) &&
         control.instruction->opcode != Opcode::SwapAndSelect;
}

/// Offers `second` after each first instruction that leaves `needs`.
bool Search::tryFirst(const Control &second, const LaneMap &needs) {
  unsigned before = numPairs;
  // Lanes that move enable their rows and banks, whatever else is in them.
  ControlSet firsts = getAbleToLeave(needs);
  LaneSet moving = lanesWhere(map.size(), [&](unsigned lane) {
    return needs[lane] >= 0 && needs[lane] != int(lane);
  });
  for (LaneSet left = getEnclosingMask(moving) & all & ~moving;
       left && firsts.any(); left &= left - 1)
    if (unsigned lane = llvm::countr_zero(left);
        needs[lane] >= 0 || needs[lane] == kFill)
      firsts &= catalog.getAbleToSpare(lane, needs[lane] == kFill);
  forEach(firsts, [&](const Control &first) {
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

/// The lanes that could come right through each operand of `second`, if one of
/// `firsts` goes before it.
Search::Supply Search::findSupply(const Control &second,
                                  const ControlSet &firsts, Register source,
                                  Register old) const {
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
  Supply supply;
  for (unsigned lane = 0; lane < map.size(); ++lane) {
    int from = second.sources[lane];
    supply.byKeeping |= LaneSet(canSupply(old, lane, lane)) << lane;
    supply.byReading |=
        LaneSet(from < 0 ? map[lane] == kDead : canSupply(source, from, lane))
        << lane;
  }
  return supply;
}

/// Whether one set of `first`'s selectors can serve the lanes that take its
/// result: `reading` through `second`, and `keeping` in place.
bool Search::selectorsAgree(const Control &first, const Control &second,
                            LaneSet reading, LaneSet keeping) const {
  if ((reading | keeping) & filled)
    return false;
  constexpr unsigned kRow = 16;
  std::array<uint8_t, kRow> chosen = {};
  // Down the columns, where a conflict shows soonest.
  for (unsigned column = 0; column < kRow; ++column) {
    for (unsigned lane = column; lane < map.size(); lane += kRow) {
      if (map[lane] < 0 || !contains(reading | keeping, lane))
        continue;
      unsigned relay = contains(reading, lane) ? second.sources[lane] : lane;
      unsigned offset = map[lane] - first.getBase(relay);
      uint8_t &slot = chosen[relay & (first.selectors.period - 1)];
      if (offset >= first.selectors.width || (slot && slot != offset + 1))
        return false;
      slot = offset + 1;
    }
  }
  return true;
}

/// Searches the pairs that end in `second` wired to `source` and `old`.
void Search::searchBackward(const Control &second, const ControlSet &firsts,
                            Register source, Register old) {
  LaneSet sourceless = second.sources.find(kFill);
  Supply supply = findSupply(second, firsts, source, old);
  if (all & ~(supply.byReading | supply.byKeeping | sourceless))
    return;
  // Free selectors can bring almost any lane, so they are tested apart.
  ControlSet fixedFirsts = firsts;
  llvm::SmallVector<const Control *> flexibleFirsts;
  for (unsigned number : flexible) {
    if (firsts[number] && isImmediate(controls[number]))
      flexibleFirsts.push_back(&controls[number]);
    fixedFirsts.reset(number);
  }
  auto getFixedFirsts = [&](LaneSet reading, LaneSet keeping) {
    ControlSet able = fixedFirsts;
    for (LaneSet left = (reading | keeping) & sourced; left && able.any();
         left &= left - 1) {
      unsigned lane = llvm::countr_zero(left);
      able &= catalog.getAbleToBring(
          contains(reading, lane) ? second.sources[lane] : lane, map[lane]);
    }
    return able;
  };

  // Some lanes take the first result whatever the mask, which rules out most.
  LaneSet least = getEnclosingMask(all & ~supply.byKeeping);
  LaneSet mustRead = source == kFirstResult ? least & all & ~sourceless : 0;
  LaneSet mustKeep = old == kFirstResult ? sourced & ~supply.byReading : 0;
  if (!supply.covers(mustRead, mustKeep))
    return;
  fixedFirsts = getFixedFirsts(mustRead, mustKeep);
  llvm::erase_if(flexibleFirsts, [&](const Control *first) {
    return !selectorsAgree(*first, second, mustRead, mustKeep);
  });
  if (!fixedFirsts.any() && flexibleFirsts.empty())
    return;

  auto tryMask = [&](LaneSet enabled, bool zeroFill) {
    LaneSet read = enabled & ~sourceless & all;
    LaneSet zeroed = zeroFill ? enabled & sourceless : 0;
    LaneSet kept = all & ~read & ~zeroed;
    if (!supply.covers(read, kept) || (zeroed & ~canBeZero))
      return false;
    LaneSet reading = source == kFirstResult ? read : 0;
    LaneSet keeping = old == kFirstResult ? kept : 0;
    if (!getFixedFirsts(reading, keeping).any() &&
        llvm::none_of(flexibleFirsts, [&](const Control *first) {
          return selectorsAgree(*first, second, reading, keeping);
        }))
      return false;
    LaneMap needs(map.size(), kDead);
    for (LaneSet left = reading | keeping; left; left &= left - 1) {
      unsigned lane = llvm::countr_zero(left);
      if (map[lane] != kDead &&
          !require(needs, contains(reading, lane) ? second.sources[lane] : lane,
                   map[lane]))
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
      tryMask(least, zeroFill);
    else
      (void)llvm::any_of(llvm::drop_begin(masks),
                         [&](LaneSet mask) { return tryMask(mask, zeroFill); });
  }
}

/// Searches the pairs that end in `second`, which has free selectors.
void Search::searchForward(const Control &second) {
  // Lanes that share a selector must find their values at the same offset.
  ControlSet firsts = ControlSet::getFull();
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
        if ((!step.zeroFill || hasZero) && (!usesFill || filled) &&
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
    if ((source == kFillRegister || old == kFillRegister) && !filled)
      continue;
    for (auto &[second, firsts] : seconds)
      if (isImmediate(*second) && numPairs < kEnoughPairs)
        searchBackward(*second, firsts, source, old);
  }
  for (const Control &second : controls)
    if (second.hasSelectors() && isImmediate(second) && !hasPlanOf(2))
      searchForward(second);
}
