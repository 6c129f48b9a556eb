//===- Residents.cpp - Which workgroup runs next --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Residents.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;
using Outcome = Schedule::Outcome;

/// More teams than this start only if the others get nowhere.
constexpr size_t kUsualTeams = 8;
/// That is so after this many turns that change nothing.
constexpr uint64_t kMostIdleTurns = 256;
/// A team gives way at each of its first atomics, and then at one in so many.
constexpr uint64_t kAtomicsInATurn = 16;
/// A wait never ends once this many polls have failed while nothing happened.
constexpr uint64_t kMostPolls = 1000;

namespace {
struct Resident {
  Resident(const Team &model, const Dispatch &dispatch, uint64_t seed)
      : team{model.target,      model.traffic,   model.buffers,
             model.banks,       model.shape,     model.tracksGlobal,
             model.tileChecker, model.storeQueue},
        schedule(team, seed) {
    while (team.members.size() < team.shape[0] * team.shape[1] * team.shape[2])
      append_range(
          team.waves,
          make_pointer_range(team.members.emplace_back(team, dispatch).waves));
  }

  Team team;
  Schedule schedule;
  uint64_t atomics = 0;
  /// The count of changes at which it got stuck.
  std::optional<uint64_t> stuckAt;
};

class Residents {
public:
  Residents(const KernelLaunch &launch, const Team &model,
            const Dispatch &dispatch, uint64_t room)
      : launch(launch), model(model), dispatch(dispatch), room(room),
        random(launch.seed) {
    for (auto [count, size] : zip(launch.grid, model.shape))
      teams *= count / size;
  }
  void run(uint64_t maxSteps);

private:
  Resident *admit();
  Resident *pick();
  Outcome takeTurn(Resident &own, uint64_t maxSteps);
  [[noreturn]] void reportDeadlock() const;

  const KernelLaunch &launch;
  const Team &model;
  const Dispatch &dispatch;
  uint64_t room, teams = 1, started = 0;
  std::mt19937_64 random;
  std::vector<std::unique_ptr<Resident>> running, spare;
  /// The turns, and the rounds in which all were stuck, since any progress.
  uint64_t idleTurns = 0, stuckRounds = 0;
};
} // namespace

Resident *Residents::admit() {
  if (started == teams || running.size() >= room)
    return nullptr;
  if (spare.empty())
    spare.push_back(std::make_unique<Resident>(model, dispatch, launch.seed));
  Resident &own = *running.emplace_back(std::move(spare.back()));
  spare.pop_back();
  own.team.start();
  for (Workgroup &member : own.team.members) {
    Dim3 id;
    uint64_t team = started, rank = member.rank;
    for (auto [index, count, size] : zip(id, launch.grid, model.shape)) {
      index = team % (count / size) * size + rank % size;
      team /= count / size;
      rank /= size;
    }
    member.start(launch.image.getCode(launch.kernel), launch.arguments, id);
  }
  own.schedule.start();
  own.atomics = idleTurns = 0;
  own.stuckAt.reset();
  ++started;
  return &own;
}

void Residents::reportDeadlock() const {
  constexpr size_t kMostNotes = 16;
  using Place = std::tuple<Workgroup *, const Instruction *, std::string>;
  MapVector<Place, SmallVector<Wave *>, std::map<Place, unsigned>> groups;
  // Of many workgroups that wait at one place, the first stands for all.
  DenseSet<const Instruction *> named;
  for (const std::unique_ptr<Resident> &own : running)
    for (Wave *wave : own->team.waves)
      if (wave->state != Wave::State::Done &&
          (named.insert(wave->getInstruction()).second || own == running[0] ||
           groups.size() < kMostNotes))
        groups[{wave->dispatch.shared, wave->getInstruction(),
                wave->wait.describe()}]
            .push_back(wave);
  const Wave &first = *groups.front().second.front();
  std::string text = first.report(
      first.getFirstLane(), "deadlock: this wait never ends, as every other "
                            "subgroup waits too or has ended");
  for (const auto &[place, waves] : groups) {
    const auto &[member, where, what] = place;
    auto numbers = map_range(
        waves, [](Wave *wave) { return std::to_string(wave->getNumber()); });
    text += formatv("\n{0}note: subgroup{1} {2} of workgroup {3} wait{4} here "
                    "for {5}",
                    locate(where), waves.size() == 1 ? "" : "s",
                    join(numbers, ", "), spell(member->dispatch.workgroup),
                    waves.size() == 1 ? "s" : "", what);
  }
  if (size_t size = running[0]->team.members.size();
      started < teams && running.size() >= room)
    text += formatv("\nnote: {0} workgroups have not started, as the GPU holds "
                    "only {1} at once",
                    (teams - started) * size, room * size);
  throw Fault(text);
}

/// Null if all have ended.
Resident *Residents::pick() {
  if (running.size() < kUsualTeams || idleTurns > kMostIdleTurns)
    if (Resident *fresh = admit())
      return fresh;
  if (running.empty())
    return nullptr;
  for (size_t step = 0, start = random(); step < running.size(); ++step)
    if (Resident &own = *running[(start + step) % running.size()];
        own.stuckAt != dispatch.memory.changes)
      return &own;
  if (Resident *fresh = admit())
    return fresh;
  // The host, or a kernel on another stream, may still end the wait.
  if (++stuckRounds > std::max<uint64_t>(kMostPolls / running.size(), 4))
    reportDeadlock();
  dispatch.memory.onPolling();
  for (std::unique_ptr<Resident> &own : running)
    own->stuckAt.reset();
  return running.front().get();
}

Outcome Residents::takeTurn(Resident &own, uint64_t maxSteps) {
  while (true) {
    Outcome outcome = own.schedule.run(maxSteps, own.atomics ? 2 : kMostPolls);
    if (outcome != Outcome::Talked || ++own.atomics < kAtomicsInATurn ||
        random() % kAtomicsInATurn == 0)
      return outcome;
  }
}

void Residents::run(uint64_t maxSteps) {
  while (Resident *own = pick()) {
    uint64_t changes = dispatch.memory.changes;
    Outcome outcome = takeTurn(*own, maxSteps);
    bool isIdle =
        outcome != Outcome::Ended && changes == dispatch.memory.changes;
    idleTurns = isIdle ? idleTurns + 1 : 0;
    stuckRounds = isIdle && outcome == Outcome::Stuck ? stuckRounds : 0;
    auto place =
        find_if(running, [&](auto &each) { return each.get() == own; });
    if (outcome == Outcome::Ended) {
      for (const Workgroup &member : own->team.members)
        member.finish();
      spare.push_back(std::move(*place));
      running.erase(place);
      continue;
    }
    own->team.leave();
    if (outcome != Outcome::Stuck)
      continue;
    own->stuckAt = dispatch.memory.changes;
    // No other team can end a wait that is not for global memory.
    if (own->atomics == 0) {
      spare.push_back(std::move(*place));
      running.clear();
      running.push_back(std::move(spare.back()));
      reportDeadlock();
    }
  }
}

void sim::runTeams(const KernelLaunch &launch, const Team &model,
                   const Dispatch &dispatch, uint64_t room, uint64_t maxSteps) {
  Residents(launch, model, dispatch, room).run(maxSteps);
}
