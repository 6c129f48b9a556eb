//===- Ordering.cpp - What is known to have happened ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ordering.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir::lane::sim;

constexpr uint64_t kGranule = 16;

void Clock::add(Epoch epoch) {
  times.resize(std::max<size_t>(times.size(), epoch.agent + 1));
  times[epoch.agent] = std::max(times[epoch.agent], epoch.time);
}

void Clock::join(const Clock &other) {
  times.resize(std::max(times.size(), other.times.size()));
  for (auto [own, theirs] : llvm::zip(times, other.times))
    own = std::max(own, theirs);
}

void Timeline::wait(Queue queue, uint64_t pending) {
  if (Epoch open = now(queue); open.time - 1 > pending)
    known.seen.add({open.agent, unsigned(open.time - 1 - pending)});
}

const Knowledge &Timeline::release() {
  commit(Queue::Own);
  wait(Queue::Own, 0);
  return known;
}

static bool precedes(const Access &old, const Access &next,
                     const Timeline &by) {
  unsigned agent = old.epoch.agent;
  return by.known.seen.has(old.epoch) || agent == by.now(Queue::Own).agent ||
         (agent == by.now(Queue::Multiplies).agent &&
          agent == next.epoch.agent);
}

static bool conflicts(const Access &old, const Access &next) {
  if (!old.writes || !next.writes)
    return old.writes || next.writes;
  // Threads may all write the same thing, and subgroups all copy it.
  return (old.isAsynchronous || next.isAsynchronous) &&
         (old.where != next.where || old.epoch.time != next.epoch.time);
}

std::optional<History::Race> History::record(const Timeline &by,
                                             const Access &access,
                                             uint64_t address, uint64_t bytes) {
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t first = address % kGranule,
             count = std::min(end - address, kGranule - first);
    unsigned mask = ((1U << count) - 1) << first;
    auto &entries = granules[address / kGranule];
    address += count;

    Entry *same = nullptr;
    for (Entry &entry : entries) {
      const Access &old = entry.access;
      bool isSameAgent = old.epoch.agent == access.epoch.agent;
      if (isSameAgent && old.epoch.time == access.epoch.time &&
          old.where == access.where && old.writes == access.writes) {
        same = &entry;
      } else if (entry.bytes & mask) {
        bool isOrdered = precedes(old, access, by);
        if (!isOrdered && conflicts(old, access))
          return Race{old, false};
        if (old.writes && !old.usesProxy && access.usesProxy &&
            !access.writes && !by.known.fenced.has(old.epoch))
          return Race{old, true};
        if (access.writes ? isOrdered : isSameAgent && !old.writes)
          entry.bytes &= ~mask;
      }
    }
    if (same)
      same->bytes |= mask;
    else
      entries.push_back({access, mask});
    llvm::erase_if(entries,
                   [](const Entry &entry) { return entry.bytes == 0; });
  }
  return std::nullopt;
}

std::optional<Access> History::findUnfinished(const Clock &clock) const {
  std::optional<Access> found;
  for (const auto &[granule, entries] : granules)
    for (const Entry &entry : entries)
      if (entry.access.isAsynchronous && !clock.has(entry.access.epoch) &&
          (!found || entry.access.epoch.agent < found->epoch.agent))
        found = entry.access;
  return found;
}
