//===- Ordering.h - What is known to have happened --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Asynchronous work moves its data at once, but counts as in flight for as long
// as the rules allow: until a wait, and then the barriers that pass the news
// on, say otherwise. Whatever touches its bytes before then is reported.
//
// On NVIDIA, TMA and the asynchronous multiplies reach memory through a proxy
// of their own. Their completion includes a fence, so ordinary code may follow
// it. The other way round, a proxy fence must lie on the chain of
// synchronization from the ordinary access, be it a read or a write.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_ORDERING_H
#define LANEWISE_LIB_SIMULATOR_CORE_ORDERING_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <memory>
#include <optional>
#include <vector>

namespace llvm {
class Instruction;
} // namespace llvm

namespace mlir::lane::sim {

/// The streams of a subgroup's work, each of which finishes in order. A bulk
/// store is in two, as it finishes reading before it finishes writing.
enum class Queue : uint8_t {
  Own,
  Copies,
  Multiplies,
  StoreReads,
  StoreWrites,
  TensorLoads,
  TensorStores,
  /// Stores to LDS, on the AMD chips whose barrier does not wait for them.
  LdsStores
};
constexpr unsigned kNumQueues = 8;

/// A group of work of one agent, which is a queue or an mbarrier.
struct Epoch {
  unsigned agent = 0, time = 0;
};

/// The last finished epoch of each agent.
class Clock {
public:
  bool has(Epoch epoch) const {
    return epoch.agent < times.size() && times[epoch.agent] >= epoch.time;
  }
  void add(Epoch epoch);
  void join(const Clock &other);

private:
  std::vector<unsigned> times;
};

/// Numbers of the news that `Traffic` keeps.
using NewsSet = llvm::SmallVector<uint32_t, 0>;

struct Knowledge {
  void join(const Knowledge &other);

  /// The work whose accesses to memory are ordered before what follows.
  Clock seen;
  /// What has been executed, even if only relaxed signals say so.
  Clock passed;
  /// The part of `seen` that the asynchronous proxy sees in each memory.
  Clock fencedShared, fencedGlobal;
  /// What is known of other teams, and whether the kernel before has ended.
  NewsSet news;
  bool hasEarlierKernel = false;
};

/// One subgroup's work, and what it knows of that of others.
class Timeline {
public:
  Timeline() : Timeline(0) {}
  explicit Timeline(unsigned subgroup) : first(subgroup * kNumQueues) {}

  Epoch now(Queue queue) const {
    return {first + unsigned(queue), closed[unsigned(queue)] + 1};
  }
  /// Ends the open epoch of `queue`, and gives it.
  Epoch cut(Queue queue) {
    return {first + unsigned(queue), ++closed[unsigned(queue)]};
  }
  /// Ends the open epoch as a group that `wait` counts.
  void commit(Queue queue) {
    groups[unsigned(queue)].push_back(cut(queue).time);
  }
  /// Waits for all the groups of `queue` but the last `pending`.
  void wait(Queue queue, uint64_t pending);
  void drain(Queue queue) { known.seen.add(cut(queue)); }

  /// What others learn from a signal of this subgroup.
  const Knowledge &release();
  /// The same, less the stores to LDS that have not been waited for. A relaxed
  /// signal passes on only the accesses before the last fence.
  void signal(Knowledge &to, bool isRelaxed);
  /// What a relaxed wait learns of memory counts from the next fence on.
  void learn(const Knowledge &from, bool isRelaxed);
  void fence(bool acquires, bool releases);

  /// Whether `epoch` is ordered before what this subgroup does next.
  bool follows(Epoch epoch) const {
    return epoch.agent == first || epoch.agent == now(Queue::LdsStores).agent ||
           known.seen.has(epoch);
  }

  Knowledge known;
  /// What relaxed accesses pass to other teams, and what they have learnt.
  uint32_t newsAtFence = 0;
  NewsSet newsSinceFence;

private:
  void advance();

  unsigned first;
  std::array<unsigned, kNumQueues> closed = {};
  /// The last epoch of each group that has not been waited for.
  std::array<llvm::SmallVector<unsigned, 0>, kNumQueues> groups;
  Knowledge atFence, sinceFence;
};

struct Access {
  /// For messages, as in "a copy".
  const char *what;
  bool writes;
  Epoch epoch;
  bool isAsynchronous = false, usesProxy = false;
  const llvm::Instruction *where = nullptr;
};

/// The accesses to a memory that later ones can still race with.
class History {
public:
  /// In global memory, only races with the asynchronous proxy are looked for.
  explicit History(bool isGlobal = false) : isGlobal(isGlobal) {}

  struct Race {
    Access earlier;
    /// Whether only a proxy fence is missing.
    bool needsFence;
  };
  std::optional<Race> record(const Timeline &by, const Access &access,
                             uint64_t address, uint64_t bytes);
  /// Asynchronous work that `clock` does not know to be finished.
  std::optional<Access> findUnfinished(const Clock &clock) const;
  void clear();

private:
  struct Entry {
    Access access;
    /// A bit for each byte of the granule.
    unsigned bytes;
  };
  using Granule = llvm::SmallVector<Entry, 0>;
  static constexpr uint64_t kGranuleBytes = 16, kPageGranules = 64;
  using Page = std::array<Granule, kPageGranules>;

  Granule &find(uint64_t granule);
  bool conflicts(const Access &old, const Access &next) const;

  bool isGlobal;
  llvm::DenseMap<uint64_t, std::unique_ptr<Page>> pages;
  std::pair<uint64_t, Page *> recent = {};
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_ORDERING_H
