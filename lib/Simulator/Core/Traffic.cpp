//===- Traffic.cpp - Races between workgroups, and between kernels --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Traffic.h"

#include "Simulator/Core/Workgroup.h"
#include "llvm/IR/Function.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// A shadow has the number of a record, and under it a bit for each byte.
constexpr unsigned kWordBytes = 4;
constexpr uint32_t kMostRecords = 1 << (32 - kWordBytes), kMostNews = 1 << 21;

Traffic::Traffic(AccessLog &log, Memory &memory, Word stream, bool startsEarly)
    : log(log), memory(memory), stream(stream), launch(++log.launches) {
  if (log.running == 0 && log.getEnd() > kMostRecords / 2) {
    memory.dropShadows();
    log.records.clear();
    log.first = 1;
    log.firstInFlight = 0;
  }
  first = log.getEnd();
  firstInFlight = startsEarly && log.stream == stream && log.firstInFlight
                      ? log.firstInFlight
                      : first;
  if (log.running++ == 0) {
    log.records.erase(log.records.begin(),
                      log.records.begin() + (firstInFlight - log.first));
    log.first = firstInFlight;
  }
}

Traffic::~Traffic() {
  --log.running;
  log.stream = stream;
  log.firstInFlight = letsStartEarly && !letsStartLate ? firstInFlight : first;
}

void Traffic::letNextStart(const Wave &wave) {
  (wave.timeline.known.hasEarlierKernel ? letsStartLate : letsStartEarly) =
      true;
}

uint32_t Traffic::add(News next) {
  isOverrun |= news.size() == kMostNews;
  if (isOverrun)
    return 0;
  news.push_back(std::move(next));
  return uint32_t(news.size() - 1);
}

void Traffic::include(NewsSet &set, uint32_t number) {
  constexpr size_t kMostInSet = 8;
  if (number == 0 || is_contained(set, number))
    return;
  set.push_back(number);
  if (set.size() > kMostInSet)
    set = {add({{set.begin(), set.end()}})};
}

uint32_t Traffic::gather(Wave &wave) {
  enter(wave);
  if (step.gathered == 0) {
    const Knowledge &known = wave.timeline.release();
    step.gathered = add({{known.news.begin(), known.news.end()},
                         wave.dispatch.shared->team.number,
                         known.seen});
  }
  return step.gathered;
}

void Traffic::signal(Wave &wave, uint64_t address, bool releases) {
  uint32_t own = releases ? gather(wave) : wave.timeline.newsAtFence;
  if (own == 0)
    return;
  uint32_t &there = newsAt[address];
  if (there != own && !is_contained(news[there].earlier, own))
    there = there == 0 ? own : add({{there, own}});
}

void Traffic::learn(Wave &wave, uint64_t address, bool acquires) {
  include(acquires ? wave.timeline.known.news : wave.timeline.newsSinceFence,
          newsAt.lookup(address));
}

void Traffic::fence(Wave &wave, bool acquires, bool releases) {
  if (acquires)
    for (uint32_t number : std::exchange(wave.timeline.newsSinceFence, {}))
      include(wave.timeline.known.news, number);
  if (releases)
    wave.timeline.newsAtFence = gather(wave);
}

bool Traffic::knows(const Wave &wave, uint32_t number) {
  const AccessLog::Record &record = log.records[number - log.first];
  DenseSet<uint32_t> visited;
  for (uint32_t start : wave.timeline.known.news) {
    for (SmallVector<uint32_t> open = {start}; !open.empty();) {
      uint32_t next = open.pop_back_val();
      if (next < record.firstNews || !visited.insert(next).second)
        continue;
      const News &own = news[next];
      if (told.contains({next, number}) ||
          (own.team == record.team && own.seen.has(record.access.epoch)))
        return told.insert({start, number}), true;
      append_range(open, own.earlier);
    }
  }
  return false;
}

/// One of the two accesses is a store.
void Traffic::check(const Wave &wave, unsigned lane, const Access &access,
                    bool isAtomic, uint32_t number) {
  const AccessLog::Record &record = log.records[number - log.first];
  const Access &earlier = record.access;
  bool isOfEarlierKernel = number < first;
  if (isOfEarlierKernel
          ? wave.timeline.known.hasEarlierKernel ||
                (isAtomic && record.isAtomic)
          : record.team == wave.dispatch.shared->team.number ||
                record.launch != launch || isAtomic || record.isAtomic ||
                (access.writes && earlier.writes) || isOverrun ||
                knows(wave, number))
    return;
  auto [x, y, z] = record.workgroup;
  wave.fail(
      lane,
      formatv("{0} {1} global memory that {2} of {3} may still be {4}; {5}",
              access.what, access.writes ? "writes" : "reads", earlier.what,
              isOfEarlierKernel ? "an earlier kernel" : "another workgroup",
              earlier.writes ? "writing" : "reading",
              isOfEarlierKernel
                  ? "no griddepcontrol.wait comes before it"
                  : "a release there, or an acquire here, is missing"),
      {earlier.what, earlier.where},
      "the earlier access is here, in workgroup " + spell({x, y, z}));
}

void Traffic::note(const Wave &wave, unsigned lane, const Access &access,
                   bool isAtomic, uint64_t address, uint64_t bytes) {
  if (bytes == 0 || log.getEnd() == kMostRecords)
    return;
  enter(wave);
  // The host may free memory between two steps, while this kernel is paused.
  if (!buffer.holds(address, bytes) || isAtomic) {
    buffer = *memory.find(address, bytes);
    shadow = memory.getShadow(buffer.address);
  }
  uint32_t oldest =
      wave.timeline.known.hasEarlierKernel ? first : firstInFlight;
  auto getOwn = [&] {
    uint32_t &own = step.records[access.writes];
    if (own == 0) {
      auto [x, y, z] = wave.dispatch.workgroup;
      own = log.getEnd();
      log.records.push_back({access,
                             isAtomic,
                             {uint32_t(x), uint32_t(y), uint32_t(z)},
                             launch,
                             wave.dispatch.shared->team.number,
                             uint32_t(news.size())});
      log.records.back().access.where = wave.getInstruction();
    }
    return own << kWordBytes;
  };
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t skip = address % kWordBytes,
             count = std::min(end - address, kWordBytes - skip);
    uint32_t mask = ((1U << count) - 1) << skip,
             *words = shadow +
                      2 * (address / kWordBytes - buffer.address / kWordBytes);
    address += count;
    for (uint32_t word : ArrayRef(words, 1 + access.writes))
      if (uint32_t number = word >> kWordBytes;
          number >= oldest && (word & mask) && number != step.cleared) {
        check(wave, lane, access, isAtomic, number);
        step.cleared = isAtomic ? 0 : number;
      }
    uint32_t &word = words[!access.writes], number = word >> kWordBytes;
    if (number != 0 && number == step.records[access.writes])
      word |= mask;
    else if (access.writes || number < first)
      word = getOwn() | mask;
  }
}
