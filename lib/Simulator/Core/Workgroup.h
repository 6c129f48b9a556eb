//===- Workgroup.h - What the subgroups of a workgroup share ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_WORKGROUP_H
#define LANEWISE_LIB_SIMULATOR_CORE_WORKGROUP_H

#include "Simulator/Core/Banks.h"
#include "Simulator/Core/Traffic.h"

#include <deque>

namespace mlir::lane::sim {

/// Each workgroup buffer has a window of its own, and lies in it where it would
/// in the chip's memory. So the low bits of its addresses can stand for the
/// chip's short ones.
constexpr uint64_t kWindowBytes = 1 << 20;

/// The subgroups that run `wgmma` and `setmaxnreg` together.
constexpr unsigned kWarpgroupSize = 4;

struct Mbarrier {
  unsigned agent;
  int64_t expected, pending;
  /// Its `mbarrier.init`, and whether a `fence.mbarrier_init` has followed.
  Access birth;
  bool isFenced = false;
  int64_t bytes = 0;
  unsigned phase = 0;
  /// What arrivals have brought, and what a wait for the last phase learns.
  Knowledge gathered, published;
  /// The waits by parity that the last phase has ended.
  struct Observer {
    Epoch own, multiplies;
    const llvm::Instruction *where;
  };
  llvm::SmallVector<Observer, 0> observers;
};

struct TensorMemory {
  static constexpr unsigned kRows = 128, kColumns = 512;

  std::vector<uint32_t> words;
  llvm::BitVector allocated = llvm::BitVector(kColumns);
  const llvm::Instruction *allocator = nullptr;
  bool mayAllocate = true;
};

/// The registers that `setmaxnreg` moves between warpgroups.
struct RegisterPool {
  struct Change {
    Word count;
    const llvm::Instruction *where;
  };
  /// For each subgroup, the counts that it has set.
  std::vector<std::vector<Change>> changes;
  /// Registers for each lane of one subgroup.
  Word spare = 0;
};

class TileChecker;
struct Workgroup;

/// The workgroups that run together: one, unless the kernel asks for a cluster.
struct Team {
  void start();
  /// Saves what the buffers hold, as another team or member is about to run.
  void leave();
  /// The address, as `mapa` gives it, of a place in the workgroup of `rank`.
  Word mapToPeer(Word address, unsigned rank) const;
  /// The buffer that a full, short or mapped address stands for.
  size_t findBuffer(Word address) const;
  /// The full address in that buffer.
  uint64_t widen(Word address) const;
  /// The full address that the 18 bits in a matrix descriptor stand for.
  uint64_t findDescribed(Word address) const;
  /// Who an agent is, as in ", in subgroup 3"; nothing for an mbarrier.
  std::string name(unsigned agent) const;
  /// Records an access to global memory, and reports a race.
  void noteGlobal(const Wave &wave, unsigned lane, const Access &access,
                  uint64_t address, uint64_t bytes, bool isAtomic = false) {
    traffic.note(wave, lane, access, isAtomic, address, bytes);
    if (tracksGlobal)
      note(globalHistory, wave, lane, access, address, bytes, "global ");
  }
  void note(History &history, const Wave &wave, unsigned lane, Access access,
            uint64_t address, uint64_t bytes, const char *memory) const;

  const Target &target;
  Traffic &traffic;
  /// The kernel's buffers, the largest first. They hold the data of `running`.
  std::vector<Allocation> buffers;
  BankCounts *banks;
  Dim3 shape = {1, 1, 1};
  /// Whether the asynchronous proxy can reach global memory.
  bool tracksGlobal = false;
  /// Null if the kernel has no tile ops.
  std::shared_ptr<TileChecker> tileChecker;
  Queue storeQueue = Queue::Own;

  std::deque<Workgroup> members;
  std::vector<Wave *> waves;
  Workgroup *running = nullptr;
  uint32_t number = 0;
  /// Whether a subgroup has just made an atomic access to global memory.
  bool hasTalked = false;
  unsigned agents = 0;
  /// Counts the signals by which subgroups with different roles meet.
  uint64_t signals = 0;
  /// Mapped addresses have a window for each member and buffer, from this on.
  Word firstPeerWindow = 0;
  std::shared_ptr<BarrierRound> clusterRound;
  /// When each tensor map that the team wrote was released; time 0 if never.
  llvm::DenseMap<uint64_t, Epoch> writtenMaps{0};
  History globalHistory = History(/*isGlobal=*/true);
};

struct Workgroup {
  static constexpr unsigned kNumBarriers = 16;

  Workgroup(Team &team, const Dispatch &launch);

  void start(const Code &code, llvm::ArrayRef<Word> arguments, Dim3 id);
  /// Puts this workgroup's data into the buffers.
  void enter();
  /// Reports what must not outlast a workgroup.
  void finish() const;

  /// The workgroup that an address from `mapa`, or a plain one, lies in.
  Workgroup &findOwner(Word address);
  /// This workgroup's bytes at `address`, or a fault.
  char *reach(const Wave &wave, unsigned lane, const char *what, Word address,
              uint64_t bytes);
  /// The same, after `note`.
  char *touch(const Wave &wave, unsigned lane, const Access &access,
              Word address, uint64_t bytes);
  /// Records an access, and reports a race.
  void note(const Wave &wave, unsigned lane, const Access &access,
            uint64_t address, uint64_t bytes) {
    team.note(history, wave, lane, access, address, bytes, "");
  }
  void countBanks(const Wave &wave, bool writes, Lanes lanes,
                  const Word *addresses, uint64_t bytes) const;

  Team &team;
  const unsigned rank;
  Dispatch dispatch;
  llvm::SmallVector<Wave, 0> waves;
  /// What the atomics on each address pass on.
  llvm::DenseMap<uint64_t, Knowledge> signalled;
  std::array<std::shared_ptr<BarrierRound>, kNumBarriers> rounds;
  std::map<uint64_t, Mbarrier> mbarriers;
  /// The last signal from each subgroup of another workgroup to each mbarrier,
  /// and the phase that it counts for.
  std::map<std::pair<unsigned, unsigned>, std::pair<Access, Epoch>> visits;
  /// For each tensor map, each subgroup's first fence that acquired it.
  llvm::DenseMap<uint64_t, llvm::SmallVector<Epoch, 0>> acquiredMaps;
  TensorMemory tensorMemory;
  RegisterPool registers;
  /// The data of its buffers, while another workgroup runs.
  std::vector<std::vector<char>> saved;

private:
  History history;
};

inline Access getPlainAccess(const Wave &wave, bool writes) {
  return {writes ? "a store" : "a load", writes,
          wave.timeline.now(writes ? wave.dispatch.shared->team.storeQueue
                                   : Queue::Own)};
}

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_WORKGROUP_H
