//===- ConversionPlan.cpp - From one layout to another --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Odd sizes may share no digits, so the plan is found by listing who holds
// what.
//
//===----------------------------------------------------------------------===//

#include "Plan/ConversionPlan.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>
#include <optional>

using namespace mlir::lane;
using namespace mlir::lane::plan;
using llvm::SmallVector;
using Means = ConversionPlan::Means;

/// What a subgroup loses at a barrier, in issue slots.
constexpr int kBarrierCost = 40;

std::string ConversionPlan::str() const {
  switch (means) {
  case Means::Nothing:
    return "nothing moves";
  case Means::Renaming:
    return "registers are renamed, and nothing moves";
  case Means::Moves:
    return llvm::formatv("moves within each subgroup, for {0} issue slots "
                         "against {1} through workgroup memory",
                         cost, memoryCost);
  case Means::Memory:
    return "the elements pass through workgroup memory";
  }
  llvm_unreachable("unknown means");
}

/// For each register of `to`, the moves that fill it. Empty if a subgroup lacks
/// an element that it must end with.
static SmallVector<ConversionPlan::Gather, 0>
findGathers(const TileLayout &from, const TileLayout &to, unsigned run,
            unsigned waveSize) {
  for (unsigned subgroup :
       llvm::seq(from.count(Source::Subgroup) * to.count(Source::Subgroup)))
    if (from.locate(Source::Subgroup, subgroup) !=
        to.locate(Source::Subgroup, subgroup))
      return {};
  SmallVector<ConversionPlan::Gather, 0> gathers;
  for (unsigned target = 0; target < to.getNumRegisters(); target += run) {
    llvm::MapVector<unsigned, LaneMap> maps;
    for (unsigned lane : llvm::seq(waveSize)) {
      Place place =
          to.locate(Source::Register, target) + to.locate(Source::Lane, lane);
      // Of the lanes that hold copies, the nearest serves.
      unsigned copy =
          lane - from.find(Source::Lane, from.locate(Source::Lane, lane));
      maps.try_emplace(from.find(Source::Register, place), waveSize, kFill)
          .first->second.set(lane, int(from.find(Source::Lane, place) + copy));
    }
    for (auto [source, map] : maps)
      gathers.push_back({source, target, map});
  }
  return gathers;
}

/// The register that is `base` and some of `steps` away from the first.
static std::optional<unsigned> findRegister(const TileLayout &layout,
                                            Place base,
                                            llvm::ArrayRef<Place> steps,
                                            unsigned chosen) {
  for (auto [bit, step] : llvm::enumerate(steps))
    if (chosen >> bit & 1)
      base = base + step;
  unsigned found = layout.find(Source::Register, base);
  if (layout.locate(Source::Register, found) != base)
    return std::nullopt;
  return found;
}

/// Fills in a relayout, if the layouts only trade bits of the lane's number for
/// each other and for bits of the register's.
static bool findRelayout(const Target &target, const TileLayout &from,
                         const TileLayout &to, ConversionPlan &plan) {
  unsigned waveSize = target.getWaveSize();
  SmallVector<Place> before, after;
  for (unsigned lane = 1; lane < waveSize; lane *= 2) {
    before.push_back(from.locate(Source::Lane, lane));
    after.push_back(to.locate(Source::Lane, lane));
  }
  if (llvm::is_contained(llvm::concat<Place>(before, after), Place{0, 0}))
    return false;
  SmallVector<Place> arriving, leaving;
  for (auto [old, fresh] : llvm::zip_equal(before, after)) {
    if (!llvm::is_contained(after, old))
      leaving.push_back(old);
    if (!llvm::is_contained(before, fresh))
      arriving.push_back(fresh);
  }

  unsigned slots = 1 << arriving.size();
  SmallVector<bool> isDone(to.getNumRegisters());
  for (unsigned first = 0; first < isDone.size(); first += plan.run) {
    if (isDone[first])
      continue;
    ConversionPlan::Batch &batch = plan.batches.emplace_back();
    Place base = to.locate(Source::Register, first);
    for (unsigned slot : llvm::seq(slots)) {
      std::optional<unsigned> source = findRegister(from, base, arriving, slot),
                              result = findRegister(to, base, leaving, slot);
      if (!source || !result || std::exchange(isDone[*result], true))
        return false;
      batch.sources.push_back(*source);
      batch.targets.push_back(*result);
    }
  }

  // A batch is a row of elements, which are numbered by where they start.
  RelayoutRequest request = {{waveSize, 1}, /*elementBits=*/32};
  request.from.append(1, {Source::Lane, waveSize, 1}).repeat(1, slots);
  for (Place step : llvm::concat<Place>(before, arriving)) {
    bool isLane = llvm::is_contained(after, step);
    llvm::ArrayRef<Place> bits = isLane ? after : leaving;
    request.to.append(1, {isLane ? Source::Lane : Source::Register, 2,
                          1U << (llvm::find(bits, step) - bits.begin())});
  }
  plan.steps = *planRelayout(target, request);
  plan.cost = int(plan.batches.size()) * getCost(plan.steps, request, target);
  return realises(plan.steps, request, waveSize);
}

ConversionPlan plan::planConversion(const Target &target,
                                    const TileLayout &from,
                                    const TileLayout &to,
                                    unsigned elementBits) {
  if (from == to)
    return {Means::Nothing};
  unsigned waveSize = target.getWaveSize(),
           run = std::gcd(std::gcd(from.getRun(1), to.getRun(1)),
                          std::max(1U, 32 / elementBits));
  ConversionPlan best = {Means::Memory}, gathered = {Means::Moves, run},
                 traded = gathered;
  gathered.gathers = findGathers(from, to, run, waveSize);
  if (gathered.gathers.empty())
    return best;
  if (llvm::all_of(gathered.gathers, [&](const ConversionPlan::Gather &gather) {
        return gather.map == LaneMap::getXor(waveSize, 0);
      }))
    return {Means::Renaming};

  // Accesses are two words wide, as a rule, and there are two barriers.
  int memoryCost =
      2 * kBarrierCost + int(to.getNumRegisters() / run) * (1 + kLdsRoundTrip);
  best.cost = memoryCost;
  if (findRelayout(target, from, to, traded) && traded.cost < best.cost)
    best = traded;
  for (const ConversionPlan::Gather &gather : gathered.gathers)
    if (gathered.cost < best.cost)
      gathered.cost +=
          planMove(target, {gather.map, {waveSize, 1}})->cost.total();
  if (gathered.cost < best.cost)
    best = gathered;
  best.memoryCost = memoryCost;
  return best;
}
