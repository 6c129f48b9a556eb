//===- Workspace.cpp - What offloaded programs ask for --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Compiled code calls these for `lane.workspace`, `lane.device_constant` and
// `lane.multiprocessors`. None waits for the GPU, but for a constant's first
// use, and all may be called while a stream is being captured.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

using namespace mlir::lane::runtime;

namespace {
/// CUDA's `CUmemPoolProps`, which HIP's begins like.
struct PoolProperties {
  int isPinned = 1, handleTypes = 0, isOnDevice = 1, device = 0;
  char reserved[72] = {};
};

/// Lets this thread allocate, though it or another is capturing a stream.
class Uncaptured {
public:
  Uncaptured() { exchange(); }
  Uncaptured(const Uncaptured &) = delete;
  ~Uncaptured() { exchange(); }

private:
  void exchange() {
    DRIVER(cuThreadExchangeStreamCaptureMode,
           hipThreadExchangeStreamCaptureMode)
        .call(&mode);
  }

  /// Relaxed.
  int mode = 2;
};

using Addresses = std::map<ContextId, void *>;

/// Memory for the calls that one stream makes while a graph is captured. An
/// allocation within the graph would keep its kernels from starting early.
struct GraphMemory {
  uint64_t capture;
  void *stream, *address;
  size_t bytes;
  bool isTaken = true;
  std::atomic<bool> hasGraph = true;
};

std::mutex mutex;
Addresses pools;
/// This is never destroyed, since a graph may outlast the library's statics.
auto &graphMemories = *new std::map<ContextId, std::list<GraphMemory>>;
/// What the calls under way have taken, the oldest first.
thread_local std::vector<std::pair<void *, GraphMemory *>> workspaces;
} // namespace

/// The pool keeps what is given back, so that only the first calls allocate.
static void *getPool(ContextId context) {
  constexpr int kReleaseThreshold = 4;
  std::scoped_lock lock(mutex);
  void *&pool = pools[context];
  if (pool)
    return pool;
  Uncaptured scope;
  PoolProperties properties;
  properties.device = getDevice();
  uint64_t all = UINT64_MAX;
  if (DRIVER(cuMemPoolCreate, hipMemPoolCreate).call(&pool, &properties))
    DRIVER(cuMemPoolSetAttribute, hipMemPoolSetAttribute)
        .call(pool, kReleaseThreshold, &all);
  return pool;
}

/// Null if the caller's stream is not being captured, or after an error.
static GraphMemory *takeForGraph(ContextId context, size_t bytes) {
  constexpr int kActive = 1;
  constexpr unsigned kOne = 1;
  void *stream = getCallerStream(), *graph = nullptr, *owner = nullptr,
       *address = nullptr;
  uint64_t capture = 0;
  int status = 0;
  if (!DRIVER(cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2)
           .call(stream, &status, &capture, &graph, nullptr, nullptr) ||
      status != kActive)
    return nullptr;
  Uncaptured scope;
  std::scoped_lock lock(mutex);
  std::list<GraphMemory> &all = graphMemories[context];
  // The driver lets no destructor call it, so the next capture does this.
  all.remove_if([](const GraphMemory &old) {
    return !old.hasGraph && DRIVER(cuMemFree_v2, hipFree).call(old.address);
  });
  for (GraphMemory &old : all)
    if (old.capture == capture && old.stream == stream && old.bytes >= bytes &&
        !std::exchange(old.isTaken, true))
      return &old;
  if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&address, bytes))
    return nullptr;
  GraphMemory &fresh = all.emplace_back();
  std::tie(fresh.capture, fresh.stream, fresh.address, fresh.bytes) =
      std::tie(capture, stream, address, bytes);
  void (*forget)(void *) = [](void *own) {
    static_cast<GraphMemory *>(own)->hasGraph = false;
  };
  // The object starts with one reference, which moves to the graph.
  if (DRIVER(cuUserObjectCreate, hipUserObjectCreate)
          .call(&owner, &fresh, forget, kOne, kOne))
    DRIVER(cuGraphRetainUserObject, hipGraphRetainUserObject)
        .call(graph, owner, kOne, kOne);
  return &fresh;
}

static void *upload(const void *data, size_t bytes) {
  constexpr unsigned kNonBlocking = 1;
  Uncaptured scope;
  void *copy = nullptr, *stream = nullptr;
  if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&copy, bytes) ||
      !DRIVER(cuStreamCreate, hipStreamCreateWithFlags)
           .call(&stream, kNonBlocking))
    return nullptr;
  bool isDone = DRIVER(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync)
                    .call(copy, data, bytes, stream) &&
                DRIVER(cuStreamSynchronize, hipStreamSynchronize).call(stream);
  DRIVER(cuStreamDestroy_v2, hipStreamDestroy).call(stream);
  return isDone ? copy : nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

/// After an error this gives 1, so that the caller can still divide by it.
int64_t lanewise_count_multiprocessors() {
  constexpr int kAttribute = kIsHip ? 63 : 16;
  int count = 1;
  if (getContext())
    DRIVER(cuDeviceGetAttribute, hipDeviceGetAttribute)
        .call(&count, kAttribute, getDevice());
  return count;
}

size_t lanewise_count_workspaces() { return workspaces.size(); }

void *lanewise_take_workspace(size_t bytes) {
  std::optional<ContextId> context = bytes ? getContext() : std::nullopt;
  if (!context)
    return nullptr;
  if (GraphMemory *held = takeForGraph(*context, bytes))
    return workspaces.emplace_back(held->address, held).first;
  void *memory = nullptr;
  if (DRIVER(cuMemAllocFromPoolAsync, hipMallocFromPoolAsync)
          .call(&memory, bytes, getPool(*context), getCallerStream()))
    workspaces.emplace_back(memory, nullptr);
  return memory;
}

/// Gives back all but the first `count`, once the work that is queued is done.
void lanewise_release_workspaces(size_t count) {
  for (; workspaces.size() > count; workspaces.pop_back()) {
    auto [address, held] = workspaces.back();
    std::scoped_lock lock(mutex);
    if (held)
      held->isTaken = false;
    else
      DRIVER(cuMemFreeAsync, hipFreeAsync).call(address, getCallerStream());
  }
}

/// `copies` is a word of the library's that starts as null.
void *lanewise_copy_constant(Addresses **copies, const void *data,
                             size_t bytes) {
  std::optional<ContextId> context = bytes ? getContext() : std::nullopt;
  if (!context)
    return nullptr;
  std::scoped_lock lock(mutex);
  if (!*copies)
    *copies = new Addresses;
  void *&copy = (**copies)[*context];
  return copy ? copy : copy = upload(data, bytes);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
