//===- Schedule.cpp - The order in which subgroups run --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Schedule.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;
using State = Wave::State;

/// After this many steps a subgroup goes last, so that it can wait for another
/// in a loop.
constexpr uint64_t kTurn = 1 << 16;
/// The most signals for which one order lasts.
constexpr uint64_t kLongestOrder = 48;

void Schedule::reorder() {
  // The subgroups of a workgroup stay together, as a change of workgroup copies
  // its memory.
  SmallVector<Workgroup *> members(make_pointer_range(team.members));
  llvm::shuffle(members.begin(), members.end(), random);
  uint64_t kind = random() % 3;
  auto next = order.begin();
  for (Workgroup *member : members) {
    auto first = next;
    next = copy(make_pointer_range(member->waves), first);
    if (kind == 1)
      std::reverse(first, next);
    else if (kind == 2)
      llvm::shuffle(first, next, random);
  }
  nextChange = team.signals + 1 + random() % kLongestOrder;
}

static bool canRun(const Wave *wave) {
  return wave->state == State::Polling || wave->state == State::Blocked
             ? wave->wait.isOver()
             : wave->state != State::Done;
}

void Schedule::start() {
  order = team.waves;
  nextChange = shufflesAtStart ? 0 : 1;
  steps = 0;
}

Schedule::Outcome Schedule::run(uint64_t maxSteps, uint64_t patience) {
  for (uint64_t polls = 0;;) {
    if (team.signals >= nextChange)
      reorder();
    auto next = find_if(order, canRun);
    polls = next == order.end() ? polls + 1 : 0;
    if (polls != 0)
      next = find_if(order,
                     [](Wave *wave) { return wave->state == State::Polling; });
    if (next == order.end() || polls > patience * order.size())
      return all_of(order,
                    [](Wave *wave) { return wave->state == State::Done; })
                 ? Outcome::Ended
                 : Outcome::Stuck;
    Wave &wave = **next;
    wave.dispatch.shared->enter();
    wave.state = State::Running;
    steps += wave.run(kTurn);
    bool hasTalked =
        std::exchange(team.hasTalked, false) && wave.state == State::Yielding;
    if (wave.state == State::Running || polls != 0 || hasTalked)
      std::rotate(next, next + 1, order.end());
    // It may be waiting for what another does after a poll that failed.
    if (wave.state == State::Running)
      for (Wave *other : order)
        if (other->state == State::Polling)
          other->state = State::Running;
    if (steps > maxSteps && wave.state != State::Done)
      wave.fail(wave.getFirstLane(),
                "a workgroup has not ended after " + Twine(maxSteps) +
                    " steps; if it does end, raise --max-steps");
    if (hasTalked)
      return Outcome::Talked;
  }
}
