//===- Workgroup.cpp - What the subgroups of a workgroup share ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Workgroup.h"

#include "llvm/ADT/Sequence.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane::sim;

static Word getWindow(Word address) { return uint32_t(address) / kWindowBytes; }

void Team::start() {
  running = nullptr;
  number = traffic.countTeam();
  agents = waves.size() * kNumQueues;
  signals = 0;
  clusterRound = nullptr;
  writtenMaps.clear();
  globalHistory.clear();
  Word count = members.size() * buffers.size();
  for (firstPeerWindow = 1; any_of(buffers, [&](const Allocation &buffer) {
         return getWindow(buffer.address) - firstPeerWindow < count;
       });)
    firstPeerWindow += count;
}

size_t Team::findBuffer(Word address) const {
  for (auto [number, buffer] : enumerate(buffers))
    if (getWindow(buffer.address) == getWindow(address))
      return number;
  Word mapped = getWindow(address) - firstPeerWindow;
  return mapped < members.size() * buffers.size() ? mapped % buffers.size() : 0;
}

uint64_t Team::widen(Word address) const {
  uint64_t start = buffers.empty() ? 0 : buffers[findBuffer(address)].address;
  return alignDown(start, kWindowBytes) + address % kWindowBytes;
}

uint64_t Team::findDescribed(Word address) const {
  constexpr Word kReach = 1 << 18;
  for (const Allocation &buffer : buffers)
    if (Word offset = (address - buffer.address) % kReach; offset < buffer.size)
      return buffer.address + offset;
  return widen(address);
}

Word Team::mapToPeer(Word address, unsigned rank) const {
  return (firstPeerWindow + rank * buffers.size() + findBuffer(address)) *
             kWindowBytes +
         address % kWindowBytes;
}

std::string Team::name(unsigned agent) const {
  if (agent / kNumQueues >= waves.size())
    return "";
  const Wave &wave = *waves[agent / kNumQueues];
  return ", in subgroup " + std::to_string(wave.getNumber()) +
         (members.size() == 1
              ? ""
              : " of workgroup " + spell(wave.dispatch.workgroup));
}

void Team::note(History &history, const Wave &wave, unsigned lane,
                Access access, uint64_t address, uint64_t bytes,
                const char *memory) const {
  access.where = wave.getInstruction();
  std::optional<History::Race> race =
      history.record(wave.timeline, access, address, bytes);
  if (!race)
    return;
  const Access &earlier = race->earlier;
  const char *missing =
      race->needsFence         ? "no fence.proxy.async comes between them"
      : earlier.isAsynchronous ? "a wait, or a barrier after it, is missing"
      : earlier.writes && storeQueue == Queue::LdsStores
          ? "a barrier is missing, or a wait for LDS before it"
          : "a barrier is missing";
  wave.fail(lane,
            access.what + Twine(access.writes ? " writes " : " reads ") +
                memory + "memory that " + earlier.what + " may still be " +
                (earlier.writes ? "writing; " : "reading; ") + missing,
            {earlier.what, earlier.where},
            "the earlier access is here" + name(earlier.epoch.agent));
}

Workgroup::Workgroup(Team &team, const Dispatch &launch)
    : team(team), rank(team.members.size()), dispatch(launch) {
  dispatch.shared = this;
  uint64_t threads = dispatch.block[0] * dispatch.block[1] * dispatch.block[2];
  for (uint64_t number : seq(divideCeil(threads, dispatch.waveSize)))
    waves.emplace_back(dispatch, number);
}

void Workgroup::start(const Code &code, ArrayRef<Word> arguments, Dim3 id) {
  dispatch.workgroup = id;
  dispatch.undefinedMemory.clear();
  signalled.clear();
  rounds = {};
  mbarriers.clear();
  visits.clear();
  registers = {};
  acquiredMaps.clear();
  tensorMemory = {};
  history.clear();
  saved.resize(team.buffers.size());
  for (auto [copy, buffer] : zip(saved, team.buffers))
    copy.assign(buffer.size, kUnwritten);
  for (auto [number, wave] : enumerate(waves)) {
    wave.start(code, arguments);
    wave.timeline = Timeline(rank * waves.size() + number);
  }
}

void Team::leave() {
  if (Workgroup *before = std::exchange(running, nullptr))
    for (auto [copy, buffer] : zip(before->saved, buffers))
      std::copy_n(toPointer(buffer.address), buffer.size, copy.data());
}

void Workgroup::enter() {
  if (team.running == this)
    return;
  team.leave();
  team.running = this;
  for (auto [own, buffer] : zip(saved, team.buffers))
    copy(own, toPointer(buffer.address));
}

void Workgroup::finish() const {
  Clock seen, passed;
  for (const Wave &wave : waves) {
    seen.join(wave.timeline.known.seen);
    passed.join(wave.timeline.known.passed);
  }
  constexpr const char *kNote = "it is here";
  if (std::optional<Access> access = history.findUnfinished(seen))
    waves.front().fail(
        0, "the workgroup ends while " + Twine(access->what) + " is in flight",
        {kNote, access->where}, kNote);
  // A relaxed barrier can overtake a signal that is still on its way.
  for (const auto &[visit, phase] : make_second_range(visits))
    if (!seen.has(visit.epoch) && !passed.has(phase))
      waves.front().fail(
          0,
          "the workgroup can end before a peer signals it; wait "
          "for the signal, or at a barrier of the cluster that is not relaxed",
          {kNote, visit.where},
          "the signal is here" + team.name(visit.epoch.agent));
  for (auto [number, changes] : enumerate(registers.changes)) {
    size_t first = alignDown(number, kWarpgroupSize);
    const auto &others =
        registers.changes[first + (number + 1) % kWarpgroupSize];
    for (auto [turn, change] : enumerate(changes))
      if (turn >= others.size() || others[turn].count != change.count)
        waves[number].fail(0,
                           "the four subgroups of a warpgroup do not all run "
                           "the same setmaxnreg",
                           {kNote, change.where}, kNote);
  }
  if (size_t columns = tensorMemory.allocated.count())
    waves.front().fail(0,
                       "the workgroup ends with " + Twine(columns) +
                           " columns of tensor memory allocated",
                       {kNote, tensorMemory.allocator},
                       "they are allocated here");
}

Workgroup &Workgroup::findOwner(Word address) {
  Word mapped = getWindow(address) - team.firstPeerWindow;
  return mapped < team.members.size() * team.buffers.size()
             ? team.members[mapped / team.buffers.size()]
             : *this;
}

char *Workgroup::reach(const Wave &wave, unsigned lane, const char *what,
                       Word address, uint64_t bytes) {
  size_t number = team.findBuffer(address);
  address = team.widen(address);
  if (team.buffers.empty() || !team.buffers[number].holds(address, bytes))
    wave.fail(lane, what + (" of " + Twine(bytes)) +
                        " bytes is out of bounds, " +
                        dispatch.memory.describe(address));
  return team.running == this
             ? toPointer(address)
             : &saved[number][address - team.buffers[number].address];
}

char *Workgroup::touch(const Wave &wave, unsigned lane, const Access &access,
                       Word address, uint64_t bytes) {
  char *data = reach(wave, lane, access.what, address, bytes);
  note(wave, lane, access, team.widen(address), bytes);
  return data;
}

void Workgroup::countBanks(const Wave &wave, bool writes, Lanes lanes,
                           const Word *addresses, uint64_t bytes) const {
  if (team.banks)
    team.banks->add(team.target, wave.getInstruction(), writes, lanes,
                    addresses, bytes);
}
