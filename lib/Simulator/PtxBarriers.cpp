//===- PtxBarriers.cpp - mbarriers, fences and clusters -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Ptx.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

Workgroup &sim::findOwner(const Wave &wave, unsigned lane, Word address) {
  Workgroup &own = *wave.dispatch.shared;
  Word mark = uint32_t(address ^ own.widen(0)) / kWindowBytes;
  if (mark > own.team.members.size())
    wave.fail(lane, "this address lies in no workgroup of the cluster");
  return mark == 0 ? own : own.team.members[mark - 1];
}

Mbarrier &sim::findMbarrier(Workgroup &owner, const Wave &wave, unsigned lane,
                            Word address) {
  auto found = owner.mbarriers.find(owner.widen(address));
  if (owner.hasEnded())
    wave.fail(lane, "this signals a workgroup of the cluster that has ended");
  if (found == owner.mbarriers.end())
    wave.fail(lane, "no mbarrier has been initialised at this address");
  return found->second;
}

void sim::signal(const Wave &wave, unsigned lane, Mbarrier &barrier,
                 int64_t arrivals, int64_t bytes) {
  ++wave.dispatch.shared->team.events;
  barrier.pending -= arrivals;
  barrier.bytes -= bytes;
  if (barrier.pending < 0)
    wave.fail(lane, "an mbarrier gets more arrivals than the " +
                        Twine(barrier.expected) + " of its phase");
  if (barrier.pending != 0 || barrier.bytes != 0)
    return;
  barrier.pending = barrier.expected;
  barrier.gathered.seen.add({barrier.agent, ++barrier.phase});
  barrier.published = barrier.gathered;
}

static void initialise(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 0, lane);
    auto count = int64_t(ptx.get(wave, 1, lane));
    own.touch(wave, lane, getPlainAccess(wave, /*writes=*/true), address,
              sizeof(Word));
    own.mbarriers[own.widen(address)] = {own.team.agents++, count, count};
  });
}

static void arrive(Wave &wave, const Ptx &ptx) {
  if (ptx.in.size() != (ptx.has("expect_tx") ? 2 : 1))
    refuseForm(wave, ptx);
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 0, lane);
    Mbarrier &barrier =
        findMbarrier(findOwner(wave, lane, address), wave, lane, address);
    barrier.gathered.join(wave.timeline.release());
    signal(wave, lane, barrier, 1,
           ptx.has("expect_tx") ? -int64_t(ptx.get(wave, 1, lane)) : 0);
  });
}

static void tryWait(Wave &wave, const Ptx &ptx) {
  Workgroup &own = *wave.dispatch.shared;
  wave.forEach([&](unsigned lane) {
    Word address = ptx.get(wave, 1, lane);
    Mbarrier &barrier = findMbarrier(own, wave, lane, address);
    bool isDone = barrier.phase % 2 != ptx.get(wave, 2, lane) % 2;
    wave[ptx.out[0]][lane] = isDone;
    if (!isDone) {
      wave.state = Wave::State::Polling;
    } else if (lane == wave.getFirstLane() ||
               address != wave[ptx.in[1]][lane - 1]) {
      own.note(wave, lane, getPlainAccess(wave, /*writes=*/false),
               own.widen(address), 1);
      wave.timeline.known.join(barrier.published);
      ++own.team.events;
    }
  });
}

static void mapToPeer(Wave &wave, const Ptx &ptx) {
  wave.forEach([&](unsigned lane) {
    wave[ptx.out[0]][lane] = uint32_t(
        ptx.get(wave, 1, lane) ^ (ptx.get(wave, 2, lane) + 1) * kWindowBytes);
  });
}

static void elect(Wave &wave, const Ptx &ptx) {
  if (ptx.in.size() != 2)
    refuseForm(wave, ptx);
  requireAllLanes(wave);
  wave.forEach([&](unsigned lane) { wave[ptx.out[0]][lane] = lane == 0; });
}

static void waitForCluster(Wave &wave, const Ptx &) {
  requireAllLanes(wave);
  wave.state = Wave::State::AtClusterBarrier;
}

ArrayRef<PtxRow> sim::getBarrierRows() {
  constexpr auto kAllLanes = [](Wave &wave, const Ptx &) {
    requireAllLanes(wave);
  };
  static constexpr PtxRow rows[] = {
      {"bar.warp.sync", Feature::Shfl, 1, kAllLanes},
      {"barrier.cluster.arrive.relaxed", Feature::Tma, 0, kAllLanes},
      {"barrier.cluster.wait", Feature::Tma, 0, waitForCluster},
      {"elect.sync", Feature::Tma, 2, elect},
      {"fence.mbarrier_init", Feature::Tma, 0, [](Wave &, const Ptx &) {}},
      {"fence.proxy.async", Feature::Tma, 0,
       [](Wave &wave, const Ptx &) { wave.timeline.fenceProxy(); }},
      {"mapa.shared::cluster.u32", Feature::Tma, 3, mapToPeer},
      {"mbarrier.arrive.", Feature::Tma, 1, arrive},
      {"mbarrier.init", Feature::CpAsync, 2, initialise},
      {"mbarrier.try_wait.parity", Feature::Tma, 3, tryWait}};
  return rows;
}
