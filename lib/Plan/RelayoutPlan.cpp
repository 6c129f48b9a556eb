//===- RelayoutPlan.cpp - Schedules that trade registers for lanes --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Four schemes compete on cost:
//
// - Rotation, for any N: rotate the slots by an amount that depends on the
//   lane, move each slot once, and rotate again (Catanzaro, Keller and
//   Garland's decomposition of a transpose).
// - Butterfly, for a power of two: trade slot bits for lane bits, one by one.
// - Skew, for a power of two: the rotation scheme with xor for addition, under
//   which slots that share a word stay together.
// - Diagonal, for a power of two: move each slot, flip the slots by the lane's
//   bits, and move again. It has half the skew's selects and twice its moves.
//
//===----------------------------------------------------------------------===//

#include "Plan/RelayoutPlan.h"

#include "Plan/Memo.h"
#include "Plan/ReducePlan.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir::lane;
using namespace mlir::lane::plan;
using Kind = RelayoutStep::Kind;
using llvm::SmallVector;

MoveRequest plan::getHalfExchange(unsigned waveSize, Cluster cluster,
                                  unsigned bit, bool upper) {
  LaneSet lanes = lanesWithBit(waveSize, bit);
  return {LaneMap::getXor(waveSize, bit).with(upper ? ~lanes : lanes, kFill),
          cluster};
}

std::pair<ExchangeMethod, int>
plan::planExchange(const Target &target, Cluster cluster, unsigned bit) {
  if (hasSwap(target, bit))
    return {ExchangeMethod::Swap, 1};
  unsigned waveSize = target.getWaveSize();
  auto costOf = [&](const MoveRequest &move) {
    return planMove(target, move)->cost.total();
  };
  int masked = costOf(getHalfExchange(waveSize, cluster, bit, false)) +
               costOf(getHalfExchange(waveSize, cluster, bit, true));
  int selects = costOf({LaneMap::getXor(waveSize, bit), cluster}) + 3;
  if (masked <= selects)
    return {ExchangeMethod::MaskedMoves, masked};
  return {ExchangeMethod::Selects, selects};
}

namespace {
/// For a power of two: which bit of an element's number each bit of its
/// position, and each bit of its slot, is.
struct BitLayout {
  SmallVector<unsigned> position, slot;

  explicit BitLayout(const TileLayout &layout) {
    for (auto [source, bits] : {std::pair(Source::Lane, &position),
                                std::pair(Source::Register, &slot)})
      for (unsigned id = 1; id < layout.count(source); id *= 2)
        bits->push_back(llvm::Log2_32(layout.locate(source, id)[1]));
  }

  /// What movmatrix does, with `slotBit` choosing the half of each word.
  void transpose(unsigned slotBit) {
    std::swap(slot[slotBit], position[2]);
    std::swap(position[0], position[3]);
    std::swap(position[1], position[4]);
  }
};

/// Spreads the bits of `value` to the places that `places` names.
unsigned deposit(unsigned value, llvm::ArrayRef<unsigned> places) {
  unsigned result = 0;
  for (auto [bit, place] : llvm::enumerate(places))
    result |= (value >> bit & 1) << place;
  return result;
}

unsigned extract(unsigned value, llvm::ArrayRef<unsigned> places) {
  unsigned result = 0;
  for (auto [bit, place] : llvm::enumerate(places))
    result |= (value >> place & 1) << bit;
  return result;
}

/// The indices of the bits of `bits` that `others` lacks.
SmallVector<unsigned> findLeaving(llvm::ArrayRef<unsigned> bits,
                                  llvm::ArrayRef<unsigned> others) {
  SmallVector<unsigned> indices;
  for (auto [index, bit] : llvm::enumerate(bits))
    if (!llvm::is_contained(others, bit))
      indices.push_back(index);
  return indices;
}

class Builder {
public:
  Builder(const RelayoutRequest &request, unsigned waveSize)
      : cluster(request.cluster), numSlots(request.getNumSlots()),
        waveSize(waveSize) {}

  void addRotationScheme();
  void addButterfly(BitLayout from, const BitLayout &to);
  void addSkew(BitLayout from, const BitLayout &to);
  void addDiagonal(BitLayout from, const BitLayout &to);
  void addPairs(Kind kind, unsigned slotBit, unsigned laneBit);

  RelayoutPlan steps;

private:
  using Fn = llvm::function_ref<unsigned(unsigned)>;
  void addReorder(Fn atPosition, Fn source);
  void addRotation(Fn amountAtPosition);
  void addFlip(unsigned slotBit, unsigned laneBit);
  void addMove(unsigned slot, Fn sourcePosition);
  void addRenaming(const BitLayout &from, const BitLayout &to);

  Cluster cluster;
  unsigned numSlots, waveSize;
};
} // namespace

void Builder::addReorder(Fn atPosition, Fn source) {
  RelayoutStep step{Kind::Reorder};
  step.lanes = lanesWhere(waveSize, [&](unsigned lane) {
    return atPosition(cluster.getPosition(lane));
  });
  step.slots = llvm::map_to_vector(llvm::seq(numSlots), source);
  if (step.lanes && !llvm::is_sorted(step.slots))
    steps.push_back(std::move(step));
}

/// Slot s takes slot `s + amount`, one bit of the amount at a time.
void Builder::addRotation(Fn amountAtPosition) {
  for (unsigned bit = 1; bit < numSlots; bit *= 2)
    addReorder(
        [&](unsigned at) { return amountAtPosition(at) % numSlots & bit; },
        [&](unsigned slot) { return (slot + bit) % numSlots; });
}

/// Where `laneBit` is set, slots that differ in `slotBit` trade places.
void Builder::addFlip(unsigned slotBit, unsigned laneBit) {
  addReorder([&](unsigned position) { return position >> laneBit & 1; },
             [&](unsigned slot) { return slot ^ 1U << slotBit; });
}

void Builder::addMove(unsigned slot, Fn sourcePosition) {
  LaneMap map = LaneMap::generate(waveSize, [&](unsigned lane) {
    return cluster.getLane(lane, sourcePosition(cluster.getPosition(lane)));
  });
  if (map == LaneMap::getXor(waveSize, 0))
    return;
  // Slots that move alike share a step, so that narrow ones share words.
  for (RelayoutStep &step : llvm::reverse(steps)) {
    if (step.kind != Kind::Move)
      break;
    if (step.map == map)
      return step.slots.push_back(slot);
  }
  steps.push_back({Kind::Move, {slot}, {}, 0, map});
}

void Builder::addPairs(Kind kind, unsigned slotBit, unsigned laneBit) {
  RelayoutStep step{kind};
  step.bit = cluster.stride << laneBit;
  for (unsigned slot = 0; slot < numSlots; ++slot)
    (slot >> slotBit & 1 ? step.partners : step.slots).push_back(slot);
  steps.push_back(std::move(step));
}

void Builder::addRenaming(const BitLayout &from, const BitLayout &to) {
  addReorder([](unsigned) { return 1U; },
             [&](unsigned slot) {
               return extract(deposit(slot, to.slot), from.slot);
             });
}

/// From blocked to striped.
void Builder::addRotationScheme() {
  unsigned lanes = cluster.size, common = std::gcd(lanes, numSlots);
  auto skew = [&](unsigned position) { return position / (lanes / common); };
  addRotation(skew);
  for (unsigned round = 0; round < numSlots; ++round) {
    SmallVector<unsigned> sources(lanes);
    for (unsigned from = 0; from < lanes; ++from)
      sources[(from * numSlots + (round + skew(from)) % numSlots) % lanes] =
          from;
    addMove(round, [&](unsigned position) { return sources[position]; });
  }
  addRotation([](unsigned position) { return position; });
  addReorder([](unsigned) { return 1U; },
             [&](unsigned slot) {
               return (slot * lanes - slot / (numSlots / common)) % numSlots;
             });
}

void Builder::addButterfly(BitLayout from, const BitLayout &to) {
  SmallVector<unsigned> leaving = findLeaving(from.slot, to.slot);
  for (unsigned laneBit : findLeaving(from.position, to.position)) {
    // A slot bit that belongs at this very lane bit saves the final move.
    auto *slotBit = llvm::find_if(leaving, [&](unsigned bit) {
      return from.slot[bit] == to.position[laneBit];
    });
    slotBit = slotBit == leaving.end() ? leaving.begin() : slotBit;
    addPairs(Kind::Exchange, *slotBit, laneBit);
    std::swap(from.slot[*slotBit], from.position[laneBit]);
    leaving.erase(slotBit);
  }
  for (unsigned slot = 0; slot < numSlots; ++slot)
    addMove(slot, [&](unsigned position) {
      return extract(deposit(position, to.position), from.position);
    });
  addRenaming(from, to);
}

void Builder::addSkew(BitLayout from, const BitLayout &to) {
  SmallVector<unsigned> slotBits = findLeaving(from.slot, to.slot);
  SmallVector<unsigned> laneBits = findLeaving(from.position, to.position);
  for (auto [slotBit, laneBit] : llvm::zip_equal(slotBits, laneBits))
    addFlip(slotBit, laneBit);
  // Each such slot bit is now the xor of the bit that leaves and the bit that
  // arrives, so the receiver can tell which lane sends to it.
  for (unsigned slot = 0; slot < numSlots; ++slot)
    addMove(slot, [&](unsigned position) {
      unsigned element = deposit(position, to.position);
      for (auto [slotBit, laneBit] : llvm::zip_equal(slotBits, laneBits))
        element |= ((slot >> slotBit ^ element >> from.slot[slotBit]) & 1)
                   << from.position[laneBit];
      return extract(element, from.position);
    });
  for (auto [slotBit, laneBit] : llvm::zip_equal(slotBits, laneBits)) {
    addFlip(slotBit,
            llvm::find(to.position, from.slot[slotBit]) - to.position.begin());
    from.slot[slotBit] = from.position[laneBit];
  }
  addRenaming(from, to);
}

void Builder::addDiagonal(BitLayout from, const BitLayout &to) {
  SmallVector<unsigned> slotBits = findLeaving(from.slot, to.slot);
  SmallVector<unsigned> laneBits = findLeaving(from.position, to.position);
  auto offset = [&](unsigned slot) {
    return deposit(extract(slot, slotBits), laneBits);
  };
  for (unsigned slot = 0; slot < numSlots; ++slot)
    addMove(slot, [&](unsigned position) { return position ^ offset(slot); });
  // Each such lane bit is now the xor of the bit that leaves and the bit that
  // arrives, so a flip by it turns the one into the other.
  for (auto [slotBit, laneBit] : llvm::zip_equal(slotBits, laneBits)) {
    addFlip(slotBit, laneBit);
    std::swap(from.slot[slotBit], from.position[laneBit]);
  }
  for (unsigned slot = 0; slot < numSlots; ++slot)
    addMove(slot, [&](unsigned position) {
      return extract(deposit(position, to.position), from.position) ^
             offset(slot);
    });
  addRenaming(from, to);
}

/// The plan that undoes `plan`. Exchanges and transposes undo themselves.
static RelayoutPlan invert(const RelayoutPlan &plan) {
  RelayoutPlan inverse(llvm::reverse(plan));
  for (auto [step, forward] : llvm::zip_equal(inverse, llvm::reverse(plan))) {
    if (step.kind == Kind::Reorder)
      for (auto [slot, source] : llvm::enumerate(forward.slots))
        step.slots[source] = slot;
    for (unsigned lane = 0; lane < step.map.size(); ++lane)
      step.map.set(forward.map[lane], int(lane));
  }
  return inverse;
}

/// The time of the busiest unit, where units overlap, and the issue slots.
static std::pair<int, int> weigh(const RelayoutPlan &plan,
                                 const RelayoutRequest &request,
                                 const Target &target) {
  // NVIDIA shuffles at half the rate of selects, in a unit of its own. With so
  // many independent slots, the busier of the two sets the pace.
  bool overlaps = target.has(Feature::Shfl);
  int cost = 0, selects = 0, shuffles = 0;
  for (const RelayoutStep &step : plan) {
    int words =
        int(llvm::divideCeil(step.slots.size() * request.elementBits, 32));
    if (step.kind == Kind::Reorder) {
      words *= step.lanes != allLanes(target.getWaveSize());
      cost += words;
      selects += words;
    } else if (step.kind == Kind::Move) {
      cost +=
          words * planMove(target, {step.map, request.cluster})->cost.total();
      shuffles += words;
    } else if (step.kind == Kind::Exchange) {
      cost += words * planExchange(target, request.cluster, step.bit).second;
      selects += 3 * words;
      shuffles += words;
    } else {
      cost += int(step.slots.size()) * (1 + kShflRoundTrip);
      shuffles += int(step.slots.size());
    }
  }
  return {overlaps ? std::max(selects, 2 * shuffles) : 0, cost};
}

int plan::getCost(const RelayoutPlan &plan, const RelayoutRequest &request,
                  const Target &target) {
  return weigh(plan, request, target).second;
}

RelayoutRequest RelayoutRequest::get(Cluster cluster, unsigned numSlots,
                                     unsigned elementBits, bool toStriped) {
  Digit lanes = {Source::Lane, cluster.size, 1};
  RelayoutRequest request = {cluster, elementBits};
  request.from.repeat(1, numSlots).append(1, lanes);
  request.to.append(1, lanes).repeat(1, numSlots);
  if (!toStriped)
    std::swap(request.from, request.to);
  return request;
}

/// For a `from` whose first digit is one of the slots.
static SmallVector<RelayoutPlan> getCandidates(const Target &target,
                                               const RelayoutRequest &request) {
  SmallVector<RelayoutPlan> candidates;
  Builder empty(request, target.getWaveSize());
  if (!llvm::isPowerOf2_32(request.getNumSlots())) {
    empty.addRotationScheme();
    return {empty.steps};
  }
  auto addSchemes = [&](const Builder &prefix, const BitLayout &from) {
    BitLayout to(request.to);
    SmallVector<decltype(&Builder::addSkew)> schemes = {&Builder::addButterfly,
                                                        &Builder::addSkew};
    // Slots that share a word would part and meet again, which costs more than
    // the diagonal saves.
    if (llvm::all_of(findLeaving(from.slot, to.slot), [&](unsigned slotBit) {
          return request.elementBits << slotBit >= 32;
        }))
      schemes.push_back(&Builder::addDiagonal);
    for (auto scheme : schemes) {
      Builder builder = prefix;
      (builder.*scheme)(from, to);
      candidates.push_back(std::move(builder.steps));
    }
  };
  BitLayout from(request.from);
  addSchemes(empty, from);
  if (target.has(Feature::MovMatrix) && request.elementBits == 16 &&
      request.cluster.size == 32 && request.getNumSlots() > 1) {
    empty.addPairs(Kind::Transpose, 0, 0);
    from.transpose(0);
    addSchemes(empty, from);
  }
  return candidates;
}

std::shared_ptr<const RelayoutPlan>
plan::planRelayout(const Target &target, const RelayoutRequest &request) {
  static Memo<RelayoutPlan> plans;
  std::string key = makeKey(target, request.cluster, request.elementBits) +
                    request.from.str() + request.to.str();
  return plans.get(key, [&] {
    bool isBackwards = request.from.getRun(1) < request.to.getRun(1);
    RelayoutRequest forwards = request;
    if (isBackwards)
      std::swap(forwards.from, forwards.to);
    SmallVector<RelayoutPlan> candidates = getCandidates(target, forwards);
    if (isBackwards)
      llvm::transform(candidates, candidates.begin(), invert);
    return *llvm::min_element(candidates, [&](const auto &a, const auto &b) {
      return weigh(a, request, target) < weigh(b, request, target);
    });
  });
}

/// What slot `slot` of `lane` holds after `step`, as a lane and a slot before
/// it.
static std::pair<unsigned, unsigned> traceBack(const RelayoutStep &step,
                                               unsigned lane, unsigned slot) {
  if (step.kind == Kind::Reorder)
    return {lane, contains(step.lanes, lane) ? step.slots[slot] : slot};
  const auto *first = llvm::lower_bound(step.slots, slot);
  bool isFirst = first != step.slots.end() && *first == slot;
  if (step.kind == Kind::Move)
    return {isFirst ? step.map[lane] : lane, slot};
  unsigned pair =
      isFirst ? first - step.slots.begin()
              : llvm::lower_bound(step.partners, slot) - step.partners.begin();
  if (step.kind == Kind::Exchange) {
    if (isFirst != bool(lane & step.bit))
      return {lane, slot};
    return {lane ^ step.bit, isFirst ? step.partners[pair] : step.slots[pair]};
  }
  unsigned row = lane / 4, column = lane % 4 * 2 + !isFirst;
  return {column * 4 + row / 2,
          row % 2 ? step.partners[pair] : step.slots[pair]};
}

bool plan::realises(const RelayoutPlan &plan, const RelayoutRequest &request,
                    unsigned waveSize) {
  Cluster cluster = request.cluster;
  auto getElement = [&](std::pair<unsigned, unsigned> place,
                        const TileLayout &layout) {
    auto [lane, slot] = place;
    return std::pair(cluster.getLane(lane, 0),
                     layout.locate(Source::Lane, cluster.getPosition(lane)) +
                         layout.locate(Source::Register, slot));
  };
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    for (unsigned slot = 0; slot < request.getNumSlots(); ++slot) {
      std::pair origin(lane, slot);
      for (const RelayoutStep &step : llvm::reverse(plan))
        origin = traceBack(step, origin.first, origin.second);
      if (getElement(origin, request.from) !=
          getElement({lane, slot}, request.to))
        return false;
    }
  }
  return true;
}
