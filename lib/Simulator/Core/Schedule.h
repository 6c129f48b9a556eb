//===- Schedule.h - The order in which subgroups run ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Of the subgroups that can run, the most urgent always does. So one runs as
// far ahead as its waits allow, and another only once all the rest are stuck.
// Who is urgent changes now and then, so that each role gets to be early and
// late.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_SCHEDULE_H
#define LANEWISE_LIB_SIMULATOR_CORE_SCHEDULE_H

#include "Simulator/Core/Workgroup.h"

#include <random>

namespace mlir::lane::sim {

class Schedule {
public:
  /// With a `seed` of 0, subgroups that meet only at barriers of the whole
  /// workgroup run in the order of their numbers.
  Schedule(Team &team, uint64_t seed)
      : team(team), random(seed), shufflesAtStart(seed != 0) {}

  /// A team *talks* by an atomic access to global memory.
  enum class Outcome : uint8_t { Ended, Talked, Stuck };

  void start();
  /// It is stuck once each subgroup has failed `patience` polls in vain.
  Outcome run(uint64_t maxSteps, uint64_t patience);

private:
  void reorder();

  Team &team;
  std::mt19937_64 random;
  bool shufflesAtStart;
  /// The subgroups, the most urgent first.
  std::vector<Wave *> order;
  /// The count of the team's signals at which the order changes next.
  uint64_t nextChange = 0;
  uint64_t steps = 0;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_SCHEDULE_H
