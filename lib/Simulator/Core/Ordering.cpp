//===- Ordering.cpp - What is known to have happened ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Ordering.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir::lane::sim;

void Clock::add(Epoch epoch) {
  times.resize(std::max<size_t>(times.size(), epoch.agent + 1));
  times[epoch.agent] = std::max(times[epoch.agent], epoch.time);
}

void Clock::join(const Clock &other) {
  times.resize(std::max(times.size(), other.times.size()));
  for (size_t agent : llvm::seq(other.times.size()))
    times[agent] = std::max(times[agent], other.times[agent]);
}

void Knowledge::join(const Knowledge &other) {
  seen.join(other.seen);
  passed.join(other.passed);
  fencedShared.join(other.fencedShared);
  fencedGlobal.join(other.fencedGlobal);
  hasEarlierKernel |= other.hasEarlierKernel;
  for (uint32_t number : other.news)
    if (!llvm::is_contained(news, number))
      news.push_back(number);
}

void Timeline::wait(Queue queue, uint64_t pending) {
  auto &open = groups[unsigned(queue)];
  if (open.size() <= pending)
    return;
  known.seen.add({now(queue).agent, open[open.size() - 1 - pending]});
  open.erase(open.begin(), open.end() - pending);
}

void Timeline::advance() {
  Epoch epoch = cut(Queue::Own);
  known.seen.add(epoch);
  known.passed.add(epoch);
}

const Knowledge &Timeline::release() {
  advance();
  drain(Queue::LdsStores);
  return known;
}

void Timeline::signal(Knowledge &to, bool isRelaxed) {
  advance();
  to.join(isRelaxed ? atFence : known);
  if (isRelaxed)
    to.passed.join(known.passed);
}

void Timeline::learn(const Knowledge &from, bool isRelaxed) {
  (isRelaxed ? sinceFence : known).join(from);
  if (isRelaxed)
    known.passed.join(from.passed);
}

void Timeline::fence(bool acquires, bool releases) {
  if (acquires)
    known.join(sinceFence);
  if (releases)
    atFence = release();
}

/// The multiplies of one subgroup run in order.
static bool precedes(const Access &old, const Access &next,
                     const Timeline &by) {
  return by.follows(old.epoch) ||
         (old.epoch.agent == by.now(Queue::Multiplies).agent &&
          old.epoch.agent == next.epoch.agent);
}

bool History::conflicts(const Access &old, const Access &next) const {
  if (isGlobal && !old.usesProxy && !next.usesProxy)
    return false;
  if (!old.writes || !next.writes)
    return true;
  // Threads may all write the same thing, and subgroups all copy it.
  return (old.isAsynchronous || next.isAsynchronous) &&
         (old.where != next.where || old.epoch.time != next.epoch.time);
}

History::Granule &History::find(uint64_t granule) {
  if (uint64_t number = granule / kPageGranules;
      !recent.second || recent.first != number) {
    std::unique_ptr<Page> &page = pages[number];
    if (!page)
      page = std::make_unique<Page>();
    recent = {number, page.get()};
  }
  return (*recent.second)[granule % kPageGranules];
}

std::optional<History::Race> History::record(const Timeline &by,
                                             const Access &access,
                                             uint64_t address, uint64_t bytes) {
  const Clock &fenced =
      isGlobal ? by.known.fencedGlobal : by.known.fencedShared;
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t first = address % kGranuleBytes,
             count = std::min(end - address, kGranuleBytes - first);
    unsigned mask = ((1U << count) - 1) << first;
    Granule &entries = find(address / kGranuleBytes);
    address += count;

    Entry *same = nullptr, *spare = nullptr;
    for (Entry &entry : entries) {
      const Access &old = entry.access;
      bool isSameAgent = old.epoch.agent == access.epoch.agent;
      if (!isSameAgent && !old.writes && !access.writes && entry.bytes)
        continue;
      if (isSameAgent && old.epoch.time == access.epoch.time &&
          old.where == access.where && old.writes == access.writes) {
        same = &entry;
        continue;
      }
      if (!old.writes && !access.writes) {
        entry.bytes &= ~mask;
      } else if (entry.bytes & mask) {
        bool isOrdered = precedes(old, access, by);
        if (!isOrdered && conflicts(old, access))
          return Race{old, false};
        if (!old.usesProxy && access.usesProxy && !fenced.has(old.epoch))
          return Race{old, true};
        if (access.writes && isOrdered)
          entry.bytes &= ~mask;
      }
      if (!entry.bytes)
        spare = &entry;
    }
    if (same)
      same->bytes |= mask;
    else
      (spare ? *spare : entries.emplace_back()) = {access, mask};
  }
  return std::nullopt;
}

std::optional<Access> History::findUnfinished(const Clock &clock) const {
  std::optional<Access> found;
  for (const auto &[number, page] : pages)
    for (const Granule &entries : *page)
      for (const auto &[access, bytes] : entries)
        if (bytes && access.isAsynchronous && !clock.has(access.epoch) &&
            (!found || access.epoch.agent < found->epoch.agent))
          found = access;
  return found;
}

void History::clear() {
  // The next workgroup uses the same workgroup memory, but other global memory.
  if (isGlobal)
    pages.clear();
  for (auto &[number, page] : pages)
    for (Granule &entries : *page)
      entries.clear();
  recent = {};
}
