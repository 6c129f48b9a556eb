//===- Traffic.h - Races between workgroups and kernels ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_TRAFFIC_H
#define LANEWISE_LIB_SIMULATOR_CORE_TRAFFIC_H

// Each word of global memory has a *shadow*, which names its last store and its
// first load in a launch. An access by another team must then know of that one.
// Teams learn of each other only through atomics, so such knowledge is a graph
// of *news*, which is searched only when two accesses meet.

#include "Simulator/Core/Wave.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::lane::sim {

/// The accesses that shadows name, over all launches.
struct AccessLog {
  struct Record {
    Access access;
    bool isAtomic;
    std::array<uint32_t, 3> workgroup;
    /// Launches and teams are numbered over the whole run.
    uint32_t launch, team;
    /// No earlier news can tell of it.
    uint32_t firstNews;
  };

  uint32_t getEnd() const { return first + uint32_t(records.size()); }

  /// `first` is the number of the first.
  std::deque<Record> records;
  uint32_t first = 1, launches = 0, teams = 0, running = 0;
  /// The first record of the kernels that one which starts early could meet.
  /// It is 0 once the host has done anything but launch on `stream`.
  uint32_t firstInFlight = 0;
  Word stream = 0;
};

/// The checks of one launch.
class Traffic {
public:
  /// A kernel that `startsEarly` runs before the one ahead of it has ended.
  Traffic(AccessLog &log, Memory &memory, Word stream, bool startsEarly);
  Traffic(const Traffic &) = delete;
  ~Traffic();

  uint32_t countTeam() { return ++log.teams; }
  /// Records an access, and reports a race.
  void note(const Wave &wave, unsigned lane, const Access &access,
            bool isAtomic, uint64_t address, uint64_t bytes);

  /// These are for the scope of the device.
  void signal(Wave &wave, uint64_t address, bool releases);
  void learn(Wave &wave, uint64_t address, bool acquires);
  void fence(Wave &wave, bool acquires, bool releases);
  /// At `griddepcontrol.launch_dependents`.
  void letNextStart(const Wave &wave);

private:
  /// What one team had done, and the news that it had had.
  struct News {
    llvm::SmallVector<uint32_t, 2> earlier;
    uint32_t team = 0;
    Clock seen;
  };

  uint32_t add(News next);
  void include(NewsSet &set, uint32_t number);
  uint32_t gather(Wave &wave);
  bool knows(const Wave &wave, uint32_t record);
  void check(const Wave &wave, unsigned lane, const Access &access,
             bool isAtomic, uint32_t record);

  AccessLog &log;
  Memory &memory;
  Word stream;
  /// Its number, its first record, and the first that it could meet.
  uint32_t launch, first, firstInFlight;
  bool letsStartEarly = false, letsStartLate = false;

  /// The first is no news. Past a limit, no race within the launch is reported.
  std::deque<News> news = {{}};
  bool isOverrun = false;
  llvm::DenseMap<uint64_t, uint32_t> newsAt;
  /// The pairs of news and a record that it tells of.
  llvm::DenseSet<std::pair<uint32_t, uint32_t>> told;

  /// What the last calls have found, as the lanes of an op come one by one.
  Allocation buffer;
  uint32_t *shadow = nullptr;
  struct Step {
    const Wave *wave = nullptr;
    uint64_t number = 0;
    uint32_t cleared = 0, gathered = 0;
    /// Of its load and of its store.
    std::array<uint32_t, 2> records = {};
  } step;
  void enter(const Wave &wave) {
    if (step.wave != &wave || step.number != wave.steps)
      step = {&wave, wave.steps};
  }
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_TRAFFIC_H
