//===- Mbarriers.cpp - Barriers in workgroup memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Nvidia/Ptx.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// The bytes of an mbarrier are opaque. They hold this for as long as it lives.
constexpr Word kAlive = 0xFFF5'A5A5'FFF5'5A5A;
/// The most arrivals, and the most bytes, that a phase can wait for.
constexpr int64_t kLargestCount = (1 << 20) - 1;

Mbarrier &sim::findMbarrier(Workgroup &owner, Wave &wave, unsigned lane,
                            Word address) {
  Team &team = owner.team;
  auto found = owner.mbarriers.find(team.widen(address));
  if (found == owner.mbarriers.end())
    wave.fail(lane, "no mbarrier has been initialised at this address, or a "
                    "barrier after that is missing");
  Mbarrier &barrier = found->second;
  const Access &birth = barrier.birth;
  auto fail = [&](const char *message) {
    wave.fail(lane, message, {"", birth.where},
              "it is initialised here" + team.name(birth.epoch.agent));
  };
  if (support::endian::read64le(owner.reach(wave, lane, "an mbarrier", address,
                                            sizeof(Word))) != kAlive)
    fail("this mbarrier has been invalidated or overwritten");
  if (!wave.timeline.follows(birth.epoch) &&
      !(barrier.isFenced && wave.timeline.known.passed.has(birth.epoch)))
    fail("this mbarrier may not be initialised yet; a barrier is missing, or a "
         "fence.mbarrier_init before a relaxed one");
  if (&owner != wave.dispatch.shared) {
    Access visit = getPlainAccess(wave, /*writes=*/true);
    visit.where = wave.getInstruction();
    owner.visits.insert_or_assign(
        {visit.epoch.agent, barrier.agent},
        std::pair(visit, Epoch{barrier.agent, barrier.phase + 1}));
  }
  return barrier;
}

static Mbarrier &findMbarrier(Wave &wave, unsigned lane, Word address) {
  return findMbarrier(wave.dispatch.shared->findOwner(address), wave, lane,
                      address);
}

void sim::signal(Wave &wave, unsigned lane, Mbarrier &barrier, int64_t arrivals,
                 int64_t bytes) {
  Team &team = wave.dispatch.shared->team;
  barrier.pending -= arrivals;
  barrier.bytes -= bytes;
  if (barrier.pending < 0)
    wave.fail(lane, "an mbarrier gets more arrivals than the " +
                        Twine(barrier.expected) + " of its phase");
  if (std::abs(barrier.bytes) > kLargestCount)
    wave.fail(lane, "an mbarrier can wait for at most 2^20 - 1 bytes");
  if (barrier.pending != 0 || barrier.bytes != 0)
    return;

  Knowledge &gathered = barrier.gathered;
  for (const Mbarrier::Observer &observer : barrier.observers)
    if (!gathered.passed.has(observer.own) &&
        !gathered.seen.has(observer.multiplies))
      wave.fail(lane,
                "this ends a phase of an mbarrier, and can overtake a wait for "
                "the phase before; nothing holds it back until that wait",
                {"", observer.where},
                "the wait is here" + team.name(observer.own.agent));
  barrier.observers.clear();
  barrier.pending = barrier.expected;
  gathered.seen.add({barrier.agent, ++barrier.phase});
  gathered.passed.add({barrier.agent, barrier.phase});
  barrier.published = gathered;
  ++team.signals;
  wave.state = Wave::State::Yielding;
}

static void mark(Wave &wave, unsigned lane, Word address, Word bits) {
  requireAligned(wave, lane, address, sizeof(Word), "an mbarrier's address");
  support::endian::write64le(
      wave.dispatch.shared->touch(wave, lane,
                                  getPlainAccess(wave, /*writes=*/true),
                                  address, sizeof(Word)),
      bits);
}

static void initialise(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  Access birth = getPlainAccess(wave, /*writes=*/true);
  birth.where = wave.getInstruction();
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 0, lane);
    auto count = int64_t(ptx.get(wave, 1, lane));
    if (count < 1 || count > kLargestCount)
      wave.fail(lane, "an mbarrier takes 1 to 2^20 - 1 arrivals, not " +
                          Twine(count));
    mark(wave, lane, address, kAlive);
    own.mbarriers.insert_or_assign(
        own.team.widen(address),
        Mbarrier{own.team.agents++, count, count, birth});
  });
  ++own.team.signals;
}

static void invalidate(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    ::findMbarrier(wave, lane, ptx.get(wave, 0, lane));
    mark(wave, lane, ptx.get(wave, 0, lane), ~Word(0));
  });
}

static void fenceInitialisation(Wave &wave, const Ptx &) {
  for (auto &[address, barrier] : wave.dispatch.shared->mbarriers)
    barrier.isFenced |= wave.timeline.follows(barrier.birth.epoch);
}

/// The operands are the state, the address, and perhaps a count of arrivals or
/// bytes. The state is the number of the phase.
static void arrive(Wave &wave, const Ptx &ptx) {
  bool expects = ptx.has("expect"), isRelaxed = ptx.has("relaxed"),
       drops = ptx.has("drop"), mustNotEnd = ptx.has("noComplete");
  wave.forEach([&](unsigned lane) {
    Mbarrier &barrier = ::findMbarrier(wave, lane, ptx.get(wave, 1, lane));
    auto count = int64_t(ptx.in.size() > 2 ? ptx.get(wave, 2, lane) : 1);
    unsigned phase = wave[ptx.in[0]][lane] = barrier.phase;
    int64_t arrivals = expects ? 1 : count;
    // Only then does the order of arrivals not decide who ends the phase.
    bool isAlone = arrivals == barrier.expected;
    barrier.expected -= drops ? arrivals : 0;
    wave.timeline.signal(barrier.gathered, isRelaxed);
    signal(wave, lane, barrier, arrivals, expects ? -count : 0);
    if (barrier.phase != phase && mustNotEnd)
      wave.fail(lane, "this arrival promises not to end the phase, but does");
    if (barrier.phase != phase && isAlone && !expects)
      wave.timeline.known.passed.add({barrier.agent, barrier.phase});
  });
}

static void countBytes(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    Mbarrier &barrier = ::findMbarrier(wave, lane, ptx.get(wave, 0, lane));
    auto bytes = int64_t(ptx.get(wave, 1, lane));
    wave.timeline.signal(barrier.gathered, /*isRelaxed=*/true);
    signal(wave, lane, barrier, 0, ptx.has("expect") ? -bytes : bytes);
  });
}

/// The arrival comes once the thread's copies so far are complete.
static void arriveAfterCopies(Wave &wave, const Ptx &ptx) {
  Epoch copies = wave.timeline.cut(Queue::Copies);
  wave.forEach([&, counts = ptx.has("noinc")](unsigned lane) {
    Mbarrier &barrier = ::findMbarrier(wave, lane, ptx.get(wave, 0, lane));
    barrier.gathered.seen.add(copies);
    wave.timeline.signal(barrier.gathered, /*isRelaxed=*/true);
    if (counts)
      signal(wave, lane, barrier, 1, 0);
  });
}

/// Whether the phase of that parity has ended. A parity stands for one phase
/// only from the end of the phase before it to the end of the one after it.
static bool testParity(Wave &wave, unsigned lane, Mbarrier &barrier,
                       Word parity) {
  bool isDone = barrier.phase % 2 != parity % 2;
  Timeline &timeline = wave.timeline;
  if (barrier.phase > unsigned(isDone) &&
      !timeline.known.passed.has({barrier.agent, barrier.phase - isDone}))
    wave.fail(lane,
              formatv("this wait for parity {0} is overtaken, or can come too "
                      "early: nothing orders it after the end of phase {1} of "
                      "its mbarrier",
                      parity % 2, barrier.phase - isDone - 1),
              {"", barrier.birth.where}, "the mbarrier is initialised here");
  if (isDone) {
    Epoch own = timeline.now(Queue::Own);
    erase_if(barrier.observers, [&](const Mbarrier::Observer &observer) {
      return observer.own.agent == own.agent;
    });
    barrier.observers.push_back(
        {own, timeline.now(Queue::Multiplies), wave.getInstruction()});
  }
  return isDone;
}

static std::string describe(const Mbarrier &barrier) {
  return formatv("phase {0} of an mbarrier, which lacks {1} of {2} arrivals "
                 "and {3} bytes",
                 barrier.phase, barrier.pending, barrier.expected,
                 barrier.bytes);
}

/// The operands are the result, the address, and a parity or a state.
static void test(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  std::optional<std::pair<Word, Word>> before;
  Mbarrier *awaited = nullptr;
  bool isDone = false;
  wave.forEach([&](unsigned lane) {
    std::pair operands(ptx.get(wave, 1, lane), ptx.get(wave, 2, lane));
    if (auto [address, phase] = operands;
        std::exchange(before, operands) != operands) {
      if (&own.findOwner(address) != &own)
        wave.fail(lane, "a subgroup cannot wait at another workgroup's "
                        "mbarrier");
      Mbarrier &barrier = findMbarrier(own, wave, lane, address);
      isDone = ptx.has("parity") ? testParity(wave, lane, barrier, phase)
                                 : barrier.phase > phase;
      if (isDone)
        wave.timeline.learn(barrier.published, ptx.has("relaxed"));
      else
        awaited = &barrier;
    }
    wave[ptx.in[0]][lane] = isDone;
  });
  if (!awaited)
    return;
  Wave::Wait wait = {
      [awaited, phase = awaited->phase] { return awaited->phase != phase; },
      [=] { return describe(*awaited); }};
  if (ptx.repeats)
    return wave.block(std::move(wait));
  wave.state = Wave::State::Polling;
  wave.wait = std::move(wait);
}

ArrayRef<PtxRow> sim::getMbarrierRows() {
  static constexpr PtxRow rows[] = {
      {"cp.async.mbarrier.arrive", "noinc", Feature::CpAsync, 1,
       arriveAfterCopies},
      {"fence.mbarrier.init", "", Feature::Tma, 0, fenceInitialisation},
      {"mbarrier.arrive", "drop|noComplete", Feature::CpAsync, 2, arrive},
      {"mbarrier.arrive", "drop|expect|tx|relaxed", Feature::Tma, 2, arrive},
      {"mbarrier.complete.tx", "relaxed", Feature::Tma, 2, countBytes},
      {"mbarrier.expect.tx", "relaxed", Feature::Tma, 2, countBytes},
      {"mbarrier.init", "", Feature::CpAsync, 2, initialise},
      {"mbarrier.inval", "", Feature::CpAsync, 1, invalidate},
      {"mbarrier.test.wait", "parity|relaxed", Feature::CpAsync, 3, test},
      {"mbarrier.try.wait", "parity|relaxed|tl", Feature::Tma, 3, test}};
  return rows;
}
