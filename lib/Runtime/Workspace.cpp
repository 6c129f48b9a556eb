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

#include <algorithm>
#include <map>
#include <mutex>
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
    DRIVER(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode)
        .call(&mode);
  }

  /// Relaxed.
  int mode = 2;
};

using Addresses = std::map<ContextId, void *>;

std::mutex mutex;
Addresses pools;
/// What the calls under way have taken, the oldest first.
thread_local std::vector<void *> workspaces;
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

static void *upload(const void *data, size_t bytes) {
  constexpr unsigned kNonBlocking = 1;
  Uncaptured scope;
  void *copy = nullptr, *stream = nullptr;
  if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&copy, bytes) ||
      !DRIVER(cuStreamCreate, hipStreamCreateWithFlags).call(&stream, kNonBlocking))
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
  void *memory = nullptr;
  if (context && DRIVER(cuMemAllocFromPoolAsync, hipMallocFromPoolAsync)
                     .call(&memory, bytes, getPool(*context), getCallerStream()))
    workspaces.push_back(memory);
  return memory;
}

/// Gives back all but the first `count`, once the work that is queued is done.
void lanewise_release_workspaces(size_t count) {
  for (; workspaces.size() > count; workspaces.pop_back())
    DRIVER(cuMemFreeAsync, hipFreeAsync).call(workspaces.back(), getCallerStream());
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
