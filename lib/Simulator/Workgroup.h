//===- Workgroup.h - What the subgroups of a workgroup share ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_WORKGROUP_H
#define LANEWISE_LIB_SIMULATOR_WORKGROUP_H

#include "Simulator/Banks.h"
#include "Simulator/Wave.h"
#include "llvm/ADT/DenseSet.h"

#include <deque>

namespace mlir::lane::sim {

/// Each workgroup buffer lies this little past a multiple of it, so that the
/// low bits of its addresses can stand for the chip's short ones.
constexpr uint64_t kWindowBytes = 1 << 20;

struct Mbarrier {
  unsigned agent;
  int64_t expected, pending, bytes = 0;
  unsigned phase = 0;
  /// What arrivals have brought, and what a wait for the last phase learns.
  Knowledge gathered, published;
};

struct TensorMemory {
  static constexpr unsigned kRows = 128, kColumns = 512;

  std::vector<uint32_t> words;
  llvm::BitVector allocated = llvm::BitVector(kColumns);
  const llvm::Instruction *allocator = nullptr;
  bool mayAllocate = true;
};

struct Workgroup;

/// The workgroups that run together: one, unless the kernel asks for a cluster.
struct Team {
  const Target &target;
  /// The kernel's buffers, the largest first. They hold the data of `running`.
  std::vector<Allocation> buffers;
  BankCounts *banks;
  std::deque<Workgroup> members;
  Workgroup *running = nullptr;
  unsigned agents = 0;
  /// Counts all that could end a wait.
  uint64_t events = 0;
};

struct Workgroup {
  Workgroup(Team &team, const Dispatch &launch);

  void start(const Code &code, llvm::ArrayRef<Word> arguments, Dim3 id);
  /// Puts this workgroup's data into the buffers.
  void enter();
  /// Reports what must not outlast a workgroup.
  void finish() const;
  bool hasEnded() const;

  /// The full address of a short one in the largest buffer.
  uint64_t widen(Word address) const;
  /// The bytes of the largest buffer at a short address, after `note`.
  char *touch(const Wave &wave, unsigned lane, const Access &access,
              Word address, uint64_t bytes);
  /// Records an access, and reports a race.
  void note(const Wave &wave, unsigned lane, Access access, uint64_t address,
            uint64_t bytes);
  void countBanks(const Wave &wave, bool writes, Lanes lanes,
                  const Word *addresses, uint64_t bytes) const;

  Team &team;
  const unsigned rank;
  Dispatch dispatch;
  std::vector<Wave> waves;
  /// What atomics pass on.
  Knowledge signalled;
  std::map<uint64_t, Mbarrier> mbarriers;
  llvm::DenseSet<uint64_t> acquiredMaps;
  TensorMemory tensorMemory;

private:
  History history;
  std::vector<std::vector<char>> saved;
};

inline Access getPlainAccess(const Wave &wave, bool writes) {
  return {writes ? "a store" : "a load", writes, wave.timeline.now(Queue::Own)};
}

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_WORKGROUP_H
