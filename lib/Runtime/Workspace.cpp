//===- Workspace.cpp - Memory that lasts for one call ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Compiled code calls these for `lane.workspace`. The memory comes from the
// caller's allocator, from the graph that is being captured, from a pool of the
// driver's, or from blocks that are kept here: the first of those that exists.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "Runtime/Streams.h"
#include "lanewise/Runtime/Runtime.h"

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

using namespace mlir::lane::runtime;

namespace {
struct Allocator {
  void *(*allocate)(void *, size_t) = nullptr;
  void (*release)(void *, void *) = nullptr;
  void *context = nullptr;
};

/// CUDA's `CUmemPoolProps`, which HIP's begins like.
struct PoolProperties {
  int isPinned = 1, handleTypes = 0, isOnDevice = 1, device = 0;
  char reserved[72] = {};
};

/// Memory for the calls that one stream makes while a graph is captured. An
/// allocation within the graph would keep its kernels from starting early.
struct GraphMemory {
  uint64_t capture;
  void *stream, *address;
  size_t bytes;
  bool isTaken = true;
  std::atomic<bool> hasGraph = true;
};

/// Memory that no call has. The event follows its last use.
struct Block {
  void *address, *event;
};

/// What the runtime holds in one context.
struct Store {
  std::list<GraphMemory> graphMemories;
  void *pool = nullptr;
  std::multimap<size_t, Block> blocks;
};

thread_local Allocator allocator;
/// Each gives back what a call under way has taken, the oldest first.
thread_local std::vector<std::function<void()>> returns;

std::mutex mutex;
/// This is never destroyed, since a graph may outlast the library's statics.
auto &stores = *new std::map<ContextId, Store>;
} // namespace

static void *takeFromCaller(size_t bytes) {
  constexpr uintptr_t kAlignment = 256;
  // An allocator that turns to the driver must not spoil a capture either.
  Uncaptured scope;
  Allocator own = allocator;
  void *memory = own.allocate(own.context, bytes);
  if (!memory) {
    fail("out of memory: the caller's allocator has no workspace of " +
         std::to_string(bytes) + " bytes");
    return nullptr;
  }
  returns.emplace_back([=] { own.release(own.context, memory); });
  if (uintptr_t rest = reinterpret_cast<uintptr_t>(memory) % kAlignment)
    fail("a workspace must start at a multiple of 256 bytes, but the caller's "
         "allocator gave one that starts " +
         std::to_string(rest) + " past that");
  return memory;
}

static GraphMemory *findGraphMemory(std::list<GraphMemory> &all,
                                    Capture capture, size_t bytes) {
  constexpr unsigned kOne = 1;
  void *stream = getCallerStream(), *owner = nullptr, *address = nullptr;
  // The driver lets no destructor call it, so the next capture does this.
  all.remove_if([](const GraphMemory &old) {
    return !old.hasGraph && !old.isTaken &&
           DRIVER(cuMemFree_v2, hipFree).call(old.address);
  });
  for (GraphMemory &old : all)
    if (old.capture == capture.id && old.stream == stream &&
        old.bytes >= bytes && !std::exchange(old.isTaken, true))
      return &old;
  if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&address, bytes))
    return nullptr;
  GraphMemory &fresh = all.emplace_back();
  std::tie(fresh.capture, fresh.stream, fresh.address, fresh.bytes) =
      std::tie(capture.id, stream, address, bytes);
  void (*forget)(void *) = [](void *own) {
    static_cast<GraphMemory *>(own)->hasGraph = false;
  };
  // The object starts with one reference, which moves to the graph.
  if (!DRIVER(cuUserObjectCreate, hipUserObjectCreate)
           .call(&owner, &fresh, forget, kOne, kOne))
    forget(&fresh);
  else if (!DRIVER(cuGraphRetainUserObject, hipGraphRetainUserObject)
                .call(capture.graph, owner, kOne, kOne))
    DRIVER(cuUserObjectRelease, hipUserObjectRelease).call(owner, kOne);
  return &fresh;
}

static void *takeForGraph(Store &store, Capture capture, size_t bytes) {
  GraphMemory *held = findGraphMemory(store.graphMemories, capture, bytes);
  if (!held)
    return nullptr;
  returns.emplace_back([held] {
    std::scoped_lock lock(mutex);
    held->isTaken = false;
  });
  return held->address;
}

/// The pool keeps what is given back, so that only the first calls allocate.
static void *takeFromPool(void *&pool, size_t bytes) {
  constexpr int kReleaseThreshold = 4;
  if (!pool) {
    PoolProperties properties;
    properties.device = getDevice();
    uint64_t all = UINT64_MAX;
    if (!DRIVER(cuMemPoolCreate, hipMemPoolCreate).call(&pool, &properties))
      return nullptr;
    DRIVER(cuMemPoolSetAttribute, hipMemPoolSetAttribute)
        .call(pool, kReleaseThreshold, &all);
  }
  void *memory = nullptr, *stream = getCallerStream();
  if (!DRIVER(cuMemAllocFromPoolAsync, hipMallocFromPoolAsync)
           .call(&memory, bytes, pool, stream))
    return nullptr;
  returns.emplace_back(
      [=] { DRIVER(cuMemFreeAsync, hipFreeAsync).call(memory, stream); });
  return memory;
}

/// A new block replaces all that are too small, so that sizes may creep up.
static void *takeBlock(std::multimap<size_t, Block> &blocks, size_t bytes) {
  Block block = {};
  void *stream = getCallerStream();
  if (auto found = blocks.lower_bound(bytes); found != blocks.end()) {
    std::tie(bytes, block) = *found;
    blocks.erase(found);
    waitFor(stream, block.event);
  } else {
    for (auto [size, old] : std::exchange(blocks, {})) {
      DRIVER(cuEventSynchronize, hipEventSynchronize).call(old.event);
      DRIVER(cuEventDestroy_v2, hipEventDestroy).call(old.event);
      DRIVER(cuMemFree_v2, hipFree).call(old.address);
    }
    if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&block.address, bytes))
      return nullptr;
    block.event = createEvent();
  }
  returns.emplace_back([=, &blocks] {
    record(block.event, stream);
    std::scoped_lock lock(mutex);
    blocks.emplace(bytes, block);
  });
  return block.address;
}

static void *takeOwn(ContextId context, size_t bytes) {
  constexpr int kCudaHasPools = 115, kHipHasPools = 88;
  std::scoped_lock lock(mutex);
  Store &store = stores[getMemoryOwner(context)];
  if (Capture capture = getCapture(getCallerStream()); capture.graph)
    return takeForGraph(store, capture, bytes);
  // A block's event ends with its context, even a green one.
  return getAttribute(kCudaHasPools, kHipHasPools)
             ? takeFromPool(store.pool, bytes)
             : takeBlock(stores[context].blocks, bytes);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void lanewise_set_allocator(void *(*allocate)(void *, size_t),
                            void (*release)(void *, void *), void *context) {
  allocator =
      allocate && release ? Allocator{allocate, release, context} : Allocator();
}

size_t lanewise_count_workspaces() { return returns.size(); }

void *lanewise_take_workspace(size_t bytes) {
  std::optional<ContextId> context =
      bytes && mayWork() ? getContext() : std::nullopt;
  if (!context)
    return nullptr;
  void *memory =
      allocator.allocate ? takeFromCaller(bytes) : takeOwn(*context, bytes);
  forkStreams();
  return memory;
}

/// Gives back all but the first `count`, once the work that is queued is done.
void lanewise_release_workspaces(size_t count) {
  if (returns.size() > count)
    joinStreams();
  while (returns.size() > count) {
    std::function<void()> giveBack = std::move(returns.back());
    returns.pop_back();
    giveBack();
  }
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
