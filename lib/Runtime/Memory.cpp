//===- Memory.cpp - Allocations, copies and fills -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "lanewise/Runtime/Runtime.h"

#include <algorithm>
#include <map>
#include <mutex>

using namespace mlir::lane;
using namespace mlir::lane::runtime;

/// The caller's stream may be busy, or in a capture, so this takes its own.
void *runtime::upload(const void *data, size_t bytes) {
  constexpr unsigned kNonBlocking = 1;
  void *copy = nullptr, *stream = nullptr;
  if (!DRIVER(cuMemAlloc_v2, hipMalloc).call(&copy, bytes))
    return nullptr;
  bool isDone = DRIVER(cuStreamCreate, hipStreamCreateWithFlags)
                    .call(&stream, kNonBlocking) &&
                DRIVER(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync)
                    .call(copy, data, bytes, stream) &&
                DRIVER(cuStreamSynchronize, hipStreamSynchronize).call(stream);
  if (stream)
    DRIVER(cuStreamDestroy_v2, hipStreamDestroy).call(stream);
  if (isDone)
    return copy;
  DRIVER(cuMemFree_v2, hipFree).call(copy);
  return nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void *lanewise_allocate_pinned(size_t bytes) {
  constexpr unsigned kPortableAndMapped = 3;
  void *memory = nullptr;
  if (getContext())
    DRIVER(cuMemHostAlloc, hipHostMalloc)
        .call(&memory, std::max<size_t>(bytes, 1), kPortableAndMapped);
  return memory;
}

/// For `lane.device_constant` and `lane.device_global`. `copies` is a word of
/// the library's that starts as null.
void *lanewise_copy_constant(std::map<ContextId, void *> **copies,
                             const void *data, size_t bytes) {
  static std::mutex mutex;
  std::optional<ContextId> context = bytes ? getContext() : std::nullopt;
  if (!context)
    return nullptr;
  std::scoped_lock lock(mutex);
  if (!*copies)
    *copies = new std::map<ContextId, void *>;
  void *&copy = (**copies)[getMemoryOwner(*context)];
  return copy ? copy : copy = upload(data, bytes);
}

void *mgpuMemAlloc(uint64_t bytes, void *, bool isHostShared) {
  constexpr unsigned kAttachGlobal = 1;
  void *memory = nullptr;
  if (bytes == 0 || !getContext())
    return nullptr;
  if (isHostShared)
    DRIVER(cuMemAllocManaged, hipMallocManaged)
        .call(&memory, size_t(bytes), kAttachGlobal);
  else
    DRIVER(cuMemAlloc_v2, hipMalloc).call(&memory, size_t(bytes));
  return memory;
}

/// CUDA does not promise that freeing waits for the work that uses the memory.
void mgpuMemFree(void *memory, void *stream) {
  if (!memory || !getContext())
    return;
  DRIVER(cuStreamSynchronize, hipStreamSynchronize).call(stream);
  DRIVER(cuMemFree_v2, hipFree).call(memory);
}

void mgpuMemcpy(void *to, void *from, size_t bytes, void *stream) {
  constexpr int kAnyDirection = 4;
  if (bytes == 0 || !mayWork() || !getContext())
    return;
  if (kIsHip)
    DRIVER(, hipMemcpyAsync).call(to, from, bytes, kAnyDirection, stream);
  else
    DRIVER(cuMemcpyAsync, ).call(to, from, bytes, stream);
}

void mgpuMemset32(void *to, unsigned value, size_t count, void *stream) {
  if (count != 0 && mayWork() && getContext())
    DRIVER(cuMemsetD32Async, hipMemsetD32Async)
        .call(getDeviceAddress(to), value, count, stream);
}

void mgpuMemset16(void *to, unsigned short value, size_t count, void *stream) {
  if (count != 0 && mayWork() && getContext())
    DRIVER(cuMemsetD16Async, hipMemsetD16Async)
        .call(getDeviceAddress(to), value, count, stream);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
