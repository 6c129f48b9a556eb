//===- Memory.h - Every byte that a program may touch -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Pointers are the simulator's own, so host functions can use them as they are.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_MEMORY_H
#define LANEWISE_LIB_SIMULATOR_CORE_MEMORY_H

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

namespace mlir::lane::sim {

enum class Space : uint8_t { Global, Workgroup, Private };

/// Who made an allocation. Host code and kernels can both reach what is
/// managed, and the arguments of the entry point, whose origin is unknown. A
/// parameter is a kernel's argument that is passed by value.
enum class Origin : uint8_t { Unknown, Host, Device, Managed, Parameter };

struct Allocation {
  uint64_t address = 0, size = 0;
  Space space = Space::Global;
  Origin origin = Origin::Unknown;
  /// Whether the host has let kernels reach it.
  bool isRegistered = false;

  bool holds(uint64_t at, uint64_t bytes) const {
    return at - address <= size && bytes <= size - (at - address);
  }
};

/// All ones is NaN, so a read of memory that nobody wrote stands out.
constexpr char kUnwritten = -1;

template <typename T = char>
T *toPointer(uint64_t address) {
  return reinterpret_cast<T *>(address); // NOLINT(performance-no-int-to-ptr)
}

class Memory {
public:
  /// Zeroed, and aligned as a GPU's allocations are. 0 if it is past the limit.
  uint64_t allocate(uint64_t size, Space space) {
    return allocate(size, space, kAlignment, 0);
  }
  /// Starts `skip` bytes past a multiple of `alignment`.
  uint64_t allocate(uint64_t size, Space space, uint64_t alignment,
                    uint64_t skip);

  /// Returns false if no allocation starts at `address`.
  bool release(uint64_t address);

  /// The allocation that holds these bytes, or null.
  const Allocation *find(uint64_t address, uint64_t bytes) const;

  /// Where `address` lies, for a message.
  std::string describe(uint64_t address) const;

  /// Makes only the first `size` bytes of an allocation valid.
  void limit(uint64_t address, uint64_t size) {
    blocks.at(address).extent.size = size;
  }

  /// The allocation that starts at `address`, which must exist.
  Allocation &at(uint64_t address) { return blocks.at(address).extent; }

  /// Two numbers for each word of the allocation at `address`, zero at first.
  uint32_t *getShadow(uint64_t address);
  void dropShadows();

  /// Counts an access by which a program may be waiting for another, and now
  /// and then calls `onPolling`.
  void notePoll() {
    if (++polls % kPollsInATurn == 0 && onPolling)
      onPolling();
  }
  std::function<void()> onPolling;
  /// Counts the atomic stores that have changed global memory.
  uint64_t changes = 0;

  /// The instructions that a warning has been about.
  std::set<const void *> warned;

  static constexpr uint64_t kMaxBytes = uint64_t(1) << 34;
  /// Also the least gap between allocations, so that an overrun hits none.
  static constexpr uint64_t kAlignment = 256;

private:
  static constexpr uint64_t kPollsInATurn = 1024;
  static constexpr uint64_t kMostFreedBlocks = 4096, kMostFreedBytes = 1 << 28;

  struct Free {
    void operator()(void *storage) const { std::free(storage); }
  };
  struct Block {
    Allocation extent;
    std::unique_ptr<void, Free> storage, shadow = nullptr;
  };

  std::map<uint64_t, Block> blocks;
  /// The latest global blocks to be freed. Their storage is kept for a while,
  /// so that a stale pointer reaches no new allocation.
  std::deque<Block> freed;
  uint64_t bytesInUse = 0, bytesKept = 0, polls = 0;
};

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_MEMORY_H
