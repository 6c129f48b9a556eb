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
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_ORDERING_H
#define LANEWISE_LIB_SIMULATOR_ORDERING_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <optional>
#include <vector>

namespace llvm {
class Instruction;
} // namespace llvm

namespace mlir::lane::sim {

/// The streams of a subgroup's work, each of which finishes in order.
enum class Queue : uint8_t { Own, Copies, Multiplies, Stores, TensorStores };
constexpr unsigned kNumQueues = 5;

/// A group of work of one agent, which is a queue or an mbarrier.
struct Epoch {
  unsigned agent, time;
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

struct Knowledge {
  void join(const Knowledge &other) {
    seen.join(other.seen);
    fenced.join(other.fenced);
  }
  /// `fenced` is what NVIDIA's asynchronous proxy sees as well.
  Clock seen, fenced;
};

/// One subgroup's work, and what it knows of that of others.
class Timeline {
public:
  explicit Timeline(unsigned subgroup = 0) : first(subgroup * kNumQueues) {}

  Epoch now(Queue queue) const {
    return {first + unsigned(queue), closed[unsigned(queue)] + 1};
  }
  void commit(Queue queue) { ++closed[unsigned(queue)]; }
  /// Waits for all the groups of `queue` but the last `pending`.
  void wait(Queue queue, uint64_t pending);
  /// What others learn from a signal of this subgroup.
  const Knowledge &release();
  void fenceProxy() { known.fenced.join(release().seen); }

  Knowledge known;

private:
  unsigned first;
  std::array<unsigned, kNumQueues> closed = {};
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
  struct Race {
    Access earlier;
    /// Whether only a proxy fence is missing.
    bool needsFence;
  };
  std::optional<Race> record(const Timeline &by, const Access &access,
                             uint64_t address, uint64_t bytes);
  /// Asynchronous work that `clock` does not know to be finished.
  std::optional<Access> findUnfinished(const Clock &clock) const;
  void clear() { granules.clear(); }

private:
  struct Entry {
    Access access;
    /// A bit for each byte of the granule.
    unsigned bytes;
  };
  llvm::DenseMap<uint64_t, llvm::SmallVector<Entry, 0>> granules;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_ORDERING_H
