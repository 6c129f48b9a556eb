//===- LaneMap.h - Which lane reads which -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane map lists sources: entry i is the lane whose value lane i gets. So
// [1, 0, 3, 2] swaps neighbours and [0, 0, 0, 0] broadcasts lane 0; a list of
// destinations could not express the second.
//
// The same type says what is wanted of a register and what a register holds.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_LANEMAP_H
#define LANEWISE_LIB_PLAN_LANEMAP_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <array>
#include <cstdint>

namespace mlir::lane::plan {

constexpr unsigned kMaxLanes = 64;

/// A set of lanes, one bit each.
using LaneSet = uint64_t;

constexpr LaneSet laneBit(unsigned lane) { return LaneSet(1) << lane; }
constexpr bool contains(LaneSet lanes, unsigned lane) {
  return lanes >> lane & 1;
}
constexpr LaneSet allLanes(unsigned waveSize) {
  return ~LaneSet(0) >> (kMaxLanes - waveSize);
}

inline LaneSet lanesWhere(unsigned waveSize,
                          llvm::function_ref<bool(unsigned)> predicate) {
  LaneSet lanes = 0;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    lanes |= LaneSet(predicate(lane)) << lane;
  return lanes;
}

/// The lanes whose number has `bit`, a power of two, set.
inline LaneSet lanesWithBit(unsigned waveSize, unsigned bit) {
  return lanesWhere(waveSize, [=](unsigned lane) { return lane & bit; });
}

/// Some value that the hardware defines, no matter which.
constexpr int kAny = -1;
/// The lane's own fill value.
constexpr int kFill = -2;
/// Wanted: nothing, as the lane is never looked at. Held: a value that comes
/// from an absent lane or from behaviour that is not settled.
constexpr int kDead = -3;

/// Whether a lane that holds `held` has what is `wanted` of it.
constexpr bool satisfies(int held, int wanted) {
  return held == wanted || wanted == kDead || (wanted == kAny && held != kDead);
}

class LaneMap {
public:
  LaneMap() : LaneMap(0, kDead) {}
  LaneMap(unsigned waveSize, int entry) : waveSize(waveSize) {
    entries.fill(int8_t(entry));
  }

  template <typename Fn>
  static LaneMap generate(unsigned waveSize, Fn source) {
    LaneMap map(waveSize, kDead);
    for (unsigned lane = 0; lane < waveSize; ++lane)
      map.set(lane, int(source(lane)));
    return map;
  }

  /// Lane i reads lane i ^ mask; 0 gives the identity.
  static LaneMap getXor(unsigned waveSize, unsigned mask) {
    return generate(waveSize, [=](unsigned lane) { return lane ^ mask; });
  }

  unsigned size() const { return waveSize; }
  int operator[](unsigned lane) const { return entries[lane]; }
  void set(unsigned lane, int entry) { entries[lane] = int8_t(entry); }

  /// This map with `entry` in `lanes`.
  LaneMap with(LaneSet lanes, int entry) const {
    return generate(waveSize, [&](unsigned lane) {
      return contains(lanes, lane) ? entry : entries[lane];
    });
  }

  /// The lanes that hold `entry`.
  LaneSet find(int entry) const {
    LaneSet lanes = 0;
    for (unsigned lane = 0; lane < waveSize; ++lane)
      lanes |= LaneSet(entries[lane] == entry) << lane;
    return lanes;
  }

  /// The lanes in which a register with these contents has what is `wanted`.
  LaneSet getSatisfied(const LaneMap &wanted) const {
    LaneSet lanes = 0;
    for (unsigned lane = 0; lane < waveSize; ++lane)
      lanes |= LaneSet(satisfies(entries[lane], wanted[lane])) << lane;
    return lanes;
  }

  bool operator==(const LaneMap &other) const {
    return std::equal(entries.begin(), entries.begin() + waveSize,
                      other.entries.begin());
  }

private:
  std::array<int8_t, kMaxLanes> entries;
  uint8_t waveSize;
};

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_LANEMAP_H
