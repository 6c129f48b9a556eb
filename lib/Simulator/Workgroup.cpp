//===- Workgroup.cpp - What the subgroups of a workgroup share ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Workgroup.h"

#include "llvm/ADT/Sequence.h"

#include <cstring>

using namespace llvm;
using namespace mlir::lane::sim;

/// All ones is NaN, so a read of memory that nobody wrote stands out.
constexpr char kUnwritten = -1;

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
  signalled = {};
  mbarriers.clear();
  acquiredMaps.clear();
  tensorMemory = {};
  history.clear();
  saved.resize(team.buffers.size());
  for (auto [copy, buffer] : zip(saved, team.buffers))
    copy.assign(buffer.size, kUnwritten);
  team.running = nullptr;
  for (auto [number, wave] : enumerate(waves)) {
    wave.start(code, arguments);
    wave.timeline = Timeline(rank * waves.size() + number);
  }
  team.agents = team.members.size() * waves.size() * kNumQueues;
}

void Workgroup::enter() {
  Workgroup *before = std::exchange(team.running, this);
  if (before == this)
    return;
  for (auto [number, buffer] : enumerate(team.buffers)) {
    char *live = toPointer(buffer.address);
    if (before)
      std::copy_n(live, buffer.size, before->saved[number].data());
    copy(saved[number], live);
  }
}

bool Workgroup::hasEnded() const {
  return all_of(
      waves, [](const Wave &wave) { return wave.state == Wave::State::Done; });
}

void Workgroup::finish() const {
  Clock clock;
  for (const Wave &wave : waves)
    clock.join(wave.timeline.known.seen);
  constexpr const char *kNote = "it is here";
  if (std::optional<Access> access = history.findUnfinished(clock))
    waves.front().fail(
        0, "the workgroup ends while " + Twine(access->what) + " is in flight",
        {kNote, access->where}, kNote);
  if (size_t columns = tensorMemory.allocated.count())
    waves.front().fail(0,
                       "the workgroup ends with " + Twine(columns) +
                           " columns of tensor memory allocated",
                       {kNote, tensorMemory.allocator},
                       "they are allocated here");
}

uint64_t Workgroup::widen(Word address) const {
  uint64_t start = team.buffers.empty() ? 0 : team.buffers.front().address;
  return alignDown(start, kWindowBytes) + address % kWindowBytes;
}

char *Workgroup::touch(const Wave &wave, unsigned lane, const Access &access,
                       Word address, uint64_t bytes) {
  address = widen(address);
  if (team.buffers.empty() || !team.buffers.front().holds(address, bytes))
    wave.fail(lane, access.what + (" of " + Twine(bytes)) +
                        " bytes is out of bounds, " +
                        dispatch.memory.describe(address));
  note(wave, lane, access, address, bytes);
  return team.running == this
             ? toPointer(address)
             : &saved.front()[address - team.buffers.front().address];
}

void Workgroup::note(const Wave &wave, unsigned lane, Access access,
                     uint64_t address, uint64_t bytes) {
  access.where = wave.getInstruction();
  std::optional<History::Race> race =
      history.record(wave.timeline, access, address, bytes);
  if (!race)
    return;
  const Access &earlier = race->earlier;
  const char *missing =
      race->needsFence         ? "no fence.proxy.async comes between them"
      : earlier.isAsynchronous ? "a wait, or a barrier after it, is missing"
                               : "a barrier is missing";
  wave.fail(lane,
            access.what + Twine(access.writes ? " writes" : " reads") +
                " memory that " + earlier.what + " may still be " +
                (earlier.writes ? "writing; " : "reading; ") + missing,
            {earlier.what, earlier.where}, "the earlier access is here");
}

void Workgroup::countBanks(const Wave &wave, bool writes, Lanes lanes,
                           const Word *addresses, uint64_t bytes) const {
  if (team.banks)
    team.banks->add(team.target, wave.getInstruction(), writes, lanes,
                    addresses, bytes);
}
