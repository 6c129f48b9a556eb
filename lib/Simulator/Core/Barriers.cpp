//===- Barriers.cpp - The barriers of workgroups and clusters -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Barriers.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

/// A subgroup that has yet to arrive, and has ended or not, or null.
static const Wave *findAbsent(const BarrierRound &round, bool hasEnded) {
  for (const Wave *wave : round.waves)
    if ((wave->*round.ticket).get() != &round &&
        (wave->state == Wave::State::Done) == hasEnded)
      return wave;
  return nullptr;
}

[[noreturn]] static void failMissed(const BarrierRound &round,
                                    const Wave &absent, const char *why) {
  round.first->fail(round.first->getFirstLane(),
                    "a barrier is missed by subgroup " +
                        Twine(absent.getNumber()) + ", which " + why,
                    {why, absent.getInstruction()}, "that subgroup is here");
}

/// Whether all have come. A subgroup that ends can be the last that was missed.
static bool settle(BarrierRound &round) {
  if (round.isComplete)
    return true;
  if (round.expected)
    return round.isComplete = round.arrived == round.expected;
  if (findAbsent(round, /*hasEnded=*/false))
    return false;
  if (const Wave *absent = findAbsent(round, /*hasEnded=*/true);
      absent && round.isUniform)
    failMissed(round, *absent, "has ended");
  return round.isComplete = true;
}

/// Joins `current`, or starts a round like `wanted` if that is over.
static void arrive(Wave &wave, std::shared_ptr<BarrierRound> &current,
                   BarrierRound wanted, bool isRelaxed) {
  Lanes excused = wanted.isUniform ? 0 : wave.exited;
  if (Lanes missing = wave.existing & ~wave.active & ~excused)
    wave.fail(countr_zero(missing), "a barrier is missed by " +
                                        Twine(popcount(missing)) +
                                        " lanes of a subgroup that reaches it");
  if (wave.*wanted.ticket)
    wave.fail(0, "this subgroup arrives at " + wanted.name +
                     " again, without having waited at it");
  if (!current || settle(*current)) {
    current = std::make_shared<BarrierRound>(std::move(wanted));
  } else if (current->expected != wanted.expected) {
    auto count = [](Word threads) {
      return threads ? std::to_string(threads) : "all";
    };
    wave.fail(0,
              formatv("this arrives at {0} for {1} threads, while it waits for "
                      "{2}",
                      wanted.name, count(wanted.expected),
                      count(current->expected)),
              {"", current->where}, "the earlier arrival is here");
  } else if (current->isUniform && current->where != wanted.where) {
    failMissed(*current, wave, "is at another");
  }
  wave.*current->ticket = current;
  current->arrived += wave.size;
  wave.timeline.signal(current->known, isRelaxed);
  if (settle(*current)) {
    wave.state = Wave::State::Yielding;
    wave.dispatch.shared->team.signals += !current->isUniform;
  }
}

void sim::arriveInWorkgroup(Wave &wave, Word id, std::optional<Word> threads,
                            bool isAligned) {
  Workgroup &own = *wave.dispatch.shared;
  size_t size = own.waves.size();
  if (id >= Workgroup::kNumBarriers)
    wave.fail(0, "there is no barrier " + Twine(id) + "; they are 0 to 15");
  if (threads && (*threads == 0 || *threads % wave.size != 0))
    wave.fail(0, formatv("a barrier for {0} threads; it takes a positive "
                         "multiple of {1}",
                         *threads, wave.size));
  arrive(wave, own.rounds[id],
         {threads.value_or(0), isAligned && !threads, &wave,
          wave.getInstruction(),
          ArrayRef(own.team.waves).slice(own.rank * size, size),
          &Wave::workgroupRound, "barrier " + std::to_string(id)},
         /*isRelaxed=*/false);
}

void sim::arriveInCluster(Wave &wave, bool isRelaxed) {
  Team &team = wave.dispatch.shared->team;
  arrive(wave, team.clusterRound,
         {0, false, &wave, wave.getInstruction(), team.waves,
          &Wave::clusterRound, "the cluster's barrier"},
         isRelaxed);
}

std::shared_ptr<BarrierRound>
sim::waitAtBarrier(Wave &wave, std::shared_ptr<BarrierRound> &ticket) {
  BarrierRound *round = ticket.get();
  if (!round)
    wave.fail(wave.getFirstLane(),
              "this subgroup waits at a barrier at which it has not arrived");
  // The last to arrive lets the others go first, if it is their turn.
  if (wave.state == Wave::State::Running && settle(*round)) {
    wave.timeline.learn(round->known, /*isRelaxed=*/false);
    return std::exchange(ticket, nullptr);
  }
  wave.block({[=] { return settle(*round); },
              [round, size = wave.size]() -> std::string {
                return formatv("{0}, which has {1} of {2} threads", round->name,
                               round->arrived,
                               round->expected ? round->expected
                                               : round->waves.size() * size);
              }});
  return nullptr;
}
