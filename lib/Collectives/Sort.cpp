//===- Sort.cpp - Sorting and selection -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The network is bitonic, in the form where each merge starts by mirroring, so
// that every comparator sends the smaller key to the lower place. Places past
// the last key can then be left out, and any number of keys will do.
//
// A payload does not travel with its key. The key's origin does, which also
// makes the sort stable, and the payload is fetched once at the end.
//
//===----------------------------------------------------------------------===//

#include "Collectives/Sort.h"

#include "Collectives/Keys.h"
#include "Collectives/Moves.h"
#include "Collectives/Reduce.h"
#include "Support/Words.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

namespace {
/// An integer key, and with a payload the number of its first place.
using Entry = Tuple;

class Sorter {
public:
  Sorter(Emitter &e, Value keys, bool descending, bool isUnsigned,
         bool withOrigins);

  /// Sorts the keys of `lanes` lanes: the cluster, or 1. Place n is then in
  /// lane `n mod lanes` if `striped`, and else in lane `n / slots`.
  void sort(unsigned lanes, bool striped);

  /// Leaves the first `k` entries in slot 0 of the first `k` positions.
  void selectFirst(unsigned k);

  Value getKey(unsigned slot) const;
  Value fetch(unsigned slot, const Tuple &payloads) const;
  unsigned getNumSlots() const { return entries.size(); }

private:
  Value precedes(const Entry &lhs, const Entry &rhs) const;
  void compareSlots(unsigned mask);
  void compareLanes(unsigned positionMask, unsigned slotMask, bool slotDecides);

  Emitter &e;
  Type element;
  bool descending, isUnsigned;
  SmallVector<Entry> entries;
};
} // namespace

Sorter::Sorter(Emitter &e, Value keys, bool descending, bool isUnsigned,
               bool withOrigins)
    : e(e), element(getElementTypeOrSelf(keys)), descending(descending),
      isUnsigned(isUnsigned) {
  Tuple elements = e.split(keys);
  Value firstOrigin =
      e.make<MulIOp>(e.position(e.getCluster()), int64_t(elements.size()));
  for (auto [slot, key] : llvm::enumerate(elements)) {
    entries.push_back(
        {isa<FloatType>(element) ? toTotalOrder(e, key) : e.toBits(key)});
    if (withOrigins)
      entries.back().push_back(e.make<AddIOp>(firstOrigin, int64_t(slot)));
  }
}

Value Sorter::getKey(unsigned slot) const {
  Value key = entries[slot].front();
  return isa<FloatType>(element) ? fromTotalOrder(e, key, element)
                                 : e.fromBits(key, element);
}

Value Sorter::fetch(unsigned slot, const Tuple &payloads) const {
  Cluster cluster = e.getCluster();
  auto slots = int64_t(payloads.size());
  Value origin = entries[slot].back();
  Tuple candidates =
      e.gather(payloads, e.laneAt(cluster, e.make<DivUIOp>(origin, slots)),
               cluster.getBits());
  Value wanted = e.make<RemUIOp>(origin, slots), result = candidates.front();
  for (int64_t other = 1; other < slots; ++other)
    result = e.select(e.compare(Predicate::eq, wanted, other),
                      candidates[other], result);
  return result;
}

Value Sorter::precedes(const Entry &lhs, const Entry &rhs) const {
  Value first = (descending ? rhs : lhs).front(),
        second = (descending ? lhs : rhs).front();
  Predicate less = isUnsigned ? Predicate::ult : Predicate::slt;
  if (lhs.size() == 1)
    return e.compare(less, first, second);
  // One wide comparison, with the origin as the low word.
  Type wide = e.getIntegerType(e.getElementWidth(first.getType()) + kWordBits);
  auto append = [&](Value key, Value origin) {
    return e.make<OrIOp>(e.make<ShLIOp>(e.resize(key, wide), kWordBits),
                         e.resize(origin, wide));
  };
  Value whole = append(first, lhs.back());
  return e.compare(less, whole, append(second, rhs.back()));
}

void Sorter::compareSlots(unsigned mask) {
  for (unsigned slot = 0; slot < entries.size(); ++slot) {
    unsigned partner = slot ^ mask;
    if (partner < slot || partner >= entries.size())
      continue;
    Entry lower = entries[slot], upper = entries[partner];
    Value swaps = precedes(upper, lower);
    entries[slot] = e.select(swaps, upper, lower);
    entries[partner] = e.select(swaps, lower, upper);
  }
}

void Sorter::compareLanes(unsigned positionMask, unsigned slotMask,
                          bool slotDecides) {
  unsigned laneMask = positionMask * e.getCluster().stride;
  Tuple own;
  for (const Entry &entry : entries)
    own.append(entry);
  Tuple moved = e.move(own, LaneMap::getXor(e.getWaveSize(), laneMask));
  Value isUpperLane =
      e.isIn(lanesWithBit(e.getWaveSize(), llvm::bit_floor(laneMask)));
  for (auto [slot, entry] : llvm::enumerate(entries)) {
    size_t partner = slot ^ slotMask;
    if (partner >= entries.size())
      continue;
    Entry other(
        ArrayRef<Value>(moved).slice(partner * entry.size(), entry.size()));
    Value isUpper = slotDecides ? e.boolean(slot > partner) : isUpperLane;
    entry =
        e.select(e.make<XOrIOp>(precedes(other, entry), isUpper), other, entry);
  }
}

void Sorter::sort(unsigned lanes, bool striped) {
  unsigned slots = llvm::bit_ceil(getNumSlots());
  for (unsigned run = 2; run <= lanes * slots; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      unsigned mask = distance == run / 2 ? run - 1 : distance;
      unsigned positionMask = striped ? mask % lanes : mask / slots;
      unsigned slotMask = striped ? mask / lanes : mask % slots;
      if (positionMask == 0)
        compareSlots(slotMask);
      else
        compareLanes(positionMask, slotMask, striped && slotMask != 0);
    }
  }
}

/// Each lane sorts its own keys; each round then takes the best of the fronts.
void Sorter::selectFirst(unsigned k) {
  sort(1, /*striped=*/false);
  Reduction best = {descending ? (isUnsigned ? Kind::MAXUI : Kind::MAXSI)
                               : (isUnsigned ? Kind::MINUI : Kind::MINSI)};
  Entry exhausted = {
      getIdentity(e, best.kind, entries.front().front().getType()),
      getIdentity(e, Kind::MINSI, e.getI32Type())};
  Value position = e.position(e.getCluster());
  Entry result;
  for (unsigned round = 0; round < k; ++round) {
    auto [key, origin] = reduceWithIndex(e, best, entries[0][0], entries[0][1]);
    result = round == 0 ? Entry{key, origin}
                        : e.select(e.compare(Predicate::eq, position, round),
                                   {key, origin}, result);
    Value won = e.compare(Predicate::eq, entries[0][1], origin);
    for (unsigned slot = 0; slot < entries.size(); ++slot)
      entries[slot] = e.select(
          won, slot + 1 < entries.size() ? entries[slot + 1] : exhausted,
          entries[slot]);
  }
  entries.front() = result;
}

Tuple lane::expandSort(Emitter &e, SortOp op) {
  Value payload = op.getPayload();
  Sorter sorter(e, op.getKeys(), op.getDescending(), op.getIsUnsigned(),
                bool(payload));
  // Only in the striped order are the places that are left out the last ones.
  bool striped = !llvm::isPowerOf2_32(sorter.getNumSlots());
  sorter.sort(e.getCluster().size, striped);

  bool hasLists = isa<VectorType>(op.getKeys().getType());
  auto finish = [&](Type type, function_ref<Value(unsigned)> getSlot) {
    Tuple slots =
        llvm::map_to_vector<2>(llvm::seq(sorter.getNumSlots()), getSlot);
    if (striped)
      slots = relayout(e, slots, /*toStriped=*/false);
    return hasLists ? e.join(slots, type) : slots.front();
  };
  Tuple results = {finish(op.getKeys().getType(),
                          [&](unsigned slot) { return sorter.getKey(slot); })};
  if (!payload)
    return results;
  Tuple payloads = hasLists ? e.split(payload) : Tuple{payload};
  results.push_back(finish(payload.getType(), [&](unsigned slot) {
    return sorter.fetch(slot, payloads);
  }));
  return results;
}

/// Compares rough counts of instructions.
static bool selectionBeatsSorting(Emitter &e, TopKOp op) {
  unsigned slots = countElements(op.getKeys().getType());
  unsigned laneBits = llvm::Log2_32(e.getCluster().size);
  unsigned placeBits = laneBits + llvm::Log2_32_Ceil(slots);
  unsigned reduce = e.has(Feature::Redux) && e.spansWave() ? 2 : laneBits + 1;
  unsigned comparator = op.getPayload() ? 6 : 3;
  return op.getK() * (2 * reduce + 2 * slots + 5) <
         placeBits * (placeBits + 1) / 2 * slots * comparator;
}

Tuple lane::expandTopK(Emitter &e, TopKOp op) {
  bool selects = selectionBeatsSorting(e, op);
  Sorter sorter(e, op.getKeys(), !op.getSmallest(), op.getIsUnsigned(),
                selects || op.getPayload());
  if (selects)
    sorter.selectFirst(op.getK());
  else
    sorter.sort(e.getCluster().size, /*striped=*/true);
  Tuple results = {sorter.getKey(0)};
  if (op.getPayload())
    results.push_back(sorter.fetch(0, e.split(op.getPayload())));
  return results;
}
