//===- ReducePlan.cpp - Schedules for reductions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/ReducePlan.h"

#include "Plan/Memo.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <optional>

using namespace mlir::lane;
using namespace mlir::lane::plan;

bool plan::hasSwap(const Target &target, unsigned bit) {
  return (bit == 16 && target.has(Feature::Permlane16Swap)) ||
         (bit == 32 && target.has(Feature::Permlane32Swap));
}

llvm::SmallVector<unsigned> plan::getBitOrder(const Target &target,
                                              Cluster cluster, BitOrder order) {
  llvm::SmallVector<unsigned> bits;
  for (unsigned bit = cluster.stride; bit < cluster.getSpan(); bit *= 2) {
    bool first = order == BitOrder::SwapsFirst && hasSwap(target, bit);
    bits.insert(first ? bits.begin() : bits.end(), bit);
  }
  return bits;
}

namespace {
/// Users take their result from the nearest lane that can hold it, starting at
/// the lane whose `bits` are all set, or all clear.
struct Funnel {
  unsigned bits;
  bool upwards;
};

/// The choices that make one candidate schedule.
struct Shape {
  BitOrder order;
  /// How many of the first steps halve.
  unsigned halvings;
  /// Whether a step may also flip the bits already combined, which turns
  /// `xor 4` into a mirror. The operands, and so the result, stay the same.
  bool mirrors;
  Funnel funnel;
};

class Scheduler {
public:
  Scheduler(const Target &target, const ReduceRequest &request, Shape shape);
  ReducePlan build();

private:
  int getMoveCost(const MoveRequest &move) const {
    return planMove(target, move)->cost.total() * int(request.words);
  }
  unsigned getSides(unsigned lane) const;
  unsigned getHolder(unsigned value, unsigned lane) const;
  void addDelivery(ReducePlan &plan, unsigned value) const;

  const Target &target;
  const ReduceRequest &request;
  Shape shape;
  unsigned waveSize;
  llvm::SmallVector<unsigned> bits;
  /// At step j, lane i combines with lane `i ^ masks[j]`.
  llvm::SmallVector<unsigned> masks;
  /// The registers that are live before each step.
  llvm::SmallVector<unsigned> counts;
};
} // namespace

Scheduler::Scheduler(const Target &target, const ReduceRequest &request,
                     Shape shape)
    : target(target), request(request), shape(shape),
      waveSize(target.getWaveSize()),
      bits(getBitOrder(target, request.cluster, shape.order)) {
  auto costOf = [&](unsigned mask) {
    return getMoveCost({LaneMap::getXor(waveSize, mask), request.cluster,
                        FillKind::Varying, request.folds});
  };
  // A swap fixes which side keeps which value, so its bit is never flipped.
  unsigned flippable = 0, count = request.users.size();
  for (auto [step, bit] : llvm::enumerate(bits)) {
    bool mirror = shape.mirrors && !hasSwap(target, bit) &&
                  costOf(bit | flippable) < costOf(bit);
    masks.push_back(mirror ? bit | flippable : bit);
    flippable |= hasSwap(target, bit) ? 0 : bit;
    counts.push_back(count);
    count = step < shape.halvings ? llvm::divideCeil(count, 2) : count;
  }
}

/// Bit j is the side that `lane` is on at step j: its coordinates in the basis
/// `masks`, so that no other step's exchange changes it.
unsigned Scheduler::getSides(unsigned lane) const {
  unsigned sides = 0;
  for (unsigned step = bits.size(); step-- > 0;) {
    if (lane & bits[step]) {
      sides |= 1U << step;
      lane ^= masks[step];
    }
  }
  return sides;
}

/// The lane from which `lane` takes the result of `value`.
unsigned Scheduler::getHolder(unsigned value, unsigned lane) const {
  lane = shape.funnel.upwards ? lane | shape.funnel.bits
                              : lane & ~shape.funnel.bits;
  unsigned wrongSides = getSides(lane) ^ value;
  for (unsigned step = 0; step < shape.halvings; ++step) {
    bool paired = ((value >> step) | 1) < counts[step];
    if (paired && (wrongSides >> step & 1))
      lane ^= masks[step];
  }
  return lane;
}

void Scheduler::addDelivery(ReducePlan &plan, unsigned value) const {
  LaneSet users = request.users[value];
  unsigned source = value >> shape.halvings;
  auto *shared = llvm::find_if(plan.deliveries, [&](const Delivery &delivery) {
    return delivery.source == source &&
           !(users & ~delivery.move.map.find(kDead));
  });
  if (shared == plan.deliveries.end())
    shared = &plan.deliveries.emplace_back(
        Delivery{source, {LaneMap(waveSize, kDead), request.cluster}, {}});
  shared->values.push_back(value);
  for (unsigned lane = 0; lane < waveSize; ++lane)
    if (contains(users, lane))
      shared->move.map.set(lane, int(getHolder(value, lane)));
}

ReducePlan Scheduler::build() {
  ReducePlan plan;
  for (unsigned value = 0; value < request.users.size(); ++value)
    addDelivery(plan, value);
  LaneSet live = 0;
  for (const Delivery &delivery : plan.deliveries) {
    plan.cost += getMoveCost(delivery.move);
    for (unsigned lane = 0; lane < waveSize; ++lane)
      if (int holder = delivery.move.map[lane]; holder >= 0)
        live |= laneBit(holder);
  }

  int words = int(request.words);
  plan.steps.resize(bits.size());
  for (unsigned number = bits.size(); number-- > 0;) {
    ReduceStep &step = plan.steps[number];
    step.bit = bits[number];
    step.halves = number < shape.halvings;
    step.move = {LaneMap::getXor(waveSize, masks[number]).with(~live, kDead),
                 request.cluster, FillKind::Varying, request.folds};
    step.upper = lanesWhere(waveSize, [&](unsigned lane) {
      return step.halves ? getSides(lane) >> number & 1 : lane & step.bit;
    });
    // A side that is dead needs no select.
    if (!step.halves && !(live & ~step.upper))
      step.upper = allLanes(waveSize);
    else if (!step.halves && !(live & step.upper))
      step.upper = 0;

    int pairs = step.halves ? int(counts[number]) / 2 : 0;
    int singles = int(counts[number]) - 2 * pairs;
    bool ordered =
        !request.commutes && step.upper && step.upper != allLanes(waveSize);
    int moves = (pairs + singles) * getMoveCost(step.move) +
                2 * words * (pairs + (ordered ? singles : 0));
    int swaps = words * (pairs + 2 * singles);
    step.swaps = hasSwap(target, step.bit) && swaps < moves;
    plan.cost += (step.swaps ? swaps : moves) + words * (pairs + singles);

    live |= lanesWhere(waveSize, [&](unsigned lane) {
      return contains(live, lane ^ masks[number]);
    });
  }
  return plan;
}

static ReducePlan searchSchedules(const Target &target,
                                  const ReduceRequest &request) {
  Cluster cluster = request.cluster;
  unsigned maxHalvings =
      request.commutes ? std::min(llvm::Log2_32(cluster.size),
                                  llvm::Log2_32_Ceil(request.users.size()))
                       : 0;
  llvm::SmallVector<BitOrder, 2> orders = {request.order};
  if (request.order == BitOrder::Any)
    orders = {BitOrder::Ascending, BitOrder::SwapsFirst};
  // Of schedules that cost the same, the first wins. Those that funnel further
  // deliver by plainer broadcasts.
  constexpr unsigned kRowBits = 15;
  unsigned bits = cluster.getBits();
  Funnel funnels[] = {
      {bits, true}, {bits, false}, {bits & kRowBits, true}, {0, true}};

  std::optional<ReducePlan> best;
  for (BitOrder order : orders)
    for (unsigned halvings = 0; halvings <= maxHalvings; ++halvings)
      for (Funnel funnel : funnels)
        for (bool mirrors : {false, true}) {
          ReducePlan plan =
              Scheduler(target, request, {order, halvings, mirrors, funnel})
                  .build();
          if (!best || plan.cost < best->cost)
            best = std::move(plan);
        }
  return std::move(best).value_or(ReducePlan());
}

std::shared_ptr<const ReducePlan>
plan::planReduce(const Target &target, const ReduceRequest &request) {
  static Memo<ReducePlan> plans;
  std::string key =
      makeKey(target, request.cluster, request.order, uint8_t(request.commutes),
              uint8_t(request.folds), request.words);
  for (LaneSet users : request.users)
    key += std::to_string(users) + ',';
  return plans.get(key, [&] { return searchSchedules(target, request); });
}
