//===- HostMemory.cpp - Host memory that kernels can reach ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "Runtime/Streams.h"
#include "mlir/ExecutionEngine/CRunnerUtils.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

using namespace mlir::lane;
using namespace mlir::lane::runtime;

namespace {
struct Range {
  /// What a kernel is handed for it. A view starts some way from there.
  char *base;
  char *begin, *end;

  bool holds(const char *pointer) const {
    return begin <= pointer && pointer < end;
  }
};

struct Registration {
  Range range;
  /// Others have registered or allocated what is not ours, and will undo that.
  bool isOurs;
  size_t count;
};

std::mutex registrationMutex;
std::vector<Registration> registrations;
/// Whether kernels have ever had another address for any of them than the host.
std::atomic<bool> hasAliases = false;
} // namespace

static Range getRange(int64_t rank, void *descriptor, int64_t elementBytes) {
  DynamicMemRefType<char> memref(UnrankedMemRefType<char>{rank, descriptor});
  char *first = memref.data + memref.offset * elementBytes;
  Range range = {memref.data, first, first + elementBytes};
  for (int64_t dimension = 0; dimension < rank; ++dimension) {
    if (memref.sizes[dimension] == 0)
      return {};
    int64_t reach = (memref.sizes[dimension] - 1) * memref.strides[dimension] *
                    elementBytes;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

/// Of memory that it does not know, CUDA gives no type, and HIP may fail.
static bool isKnown(void *pointer) {
  int memoryTypeAttribute = 2;
  unsigned type = 0;
  void *result = &type;
  return DRIVER(cuPointerGetAttributes, hipDrvPointerGetAttributes)
             .ask(1U, &memoryTypeAttribute, &result, pointer) &&
         type != 0;
}

/// How far from its host address kernels find `range`.
static intptr_t getShift(const Range &range) {
  void *address = nullptr;
  return DRIVER(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer)
                 .ask(&address, range.begin, 0U)
             ? intptr_t(address) - intptr_t(range.begin)
             : 0;
}

static auto findRegistration(const Range &range) {
  return std::find_if(registrations.begin(), registrations.end(),
                      [&](const Registration &known) {
                        return known.range.holds(range.begin) &&
                               range.end <= known.range.end;
                      });
}

static void registerRange(const Range &range) {
  constexpr unsigned kPortableAndMapped = 3;
  if (range.begin == range.end || !getContext())
    return;
  std::scoped_lock lock(registrationMutex);
  bool isNew = !isKnown(range.begin) || !isKnown(range.end - 1);
  if (auto known = findRegistration(range);
      !isNew && known != registrations.end()) {
    ++known->count;
    return;
  }
  if (isNew) {
    if (!DRIVER(cuMemHostRegister_v2, hipHostRegister)
             .call(range.begin, size_t(range.end - range.begin),
                   kPortableAndMapped))
      return;
    // What it overlaps has ended with its owner, or with a reset.
    registrations.erase(std::remove_if(registrations.begin(),
                                       registrations.end(),
                                       [&](const Registration &old) {
                                         return old.range.begin < range.end &&
                                                range.begin < old.range.end;
                                       }),
                        registrations.end());
  }
  bool isAlias = getShift(range) != 0;
  if (isAlias)
    hasAliases = true;
  if (isNew || isAlias)
    registrations.push_back({range, isNew, 1});
}

static void unregisterRange(const Range &range) {
  if (range.begin == range.end || !getContext())
    return;
  std::scoped_lock lock(registrationMutex);
  auto known = findRegistration(range);
  if (known == registrations.end()) {
    if (!isKnown(range.begin))
      fail("gpu.host_unregister was given memory that is not registered");
  } else if (--known->count == 0) {
    if (known->isOurs && isKnown(range.begin)) {
      // An earlier call may have left kernels there that use it.
      DRIVER(cuStreamSynchronize, hipStreamSynchronize).call(getCallerStream());
      DRIVER(cuMemHostUnregister, hipHostUnregister).call(known->range.begin);
    }
    registrations.erase(known);
  }
}

void *runtime::getDeviceAddress(void *pointer) {
  if (!hasAliases)
    return pointer;
  std::scoped_lock lock(registrationMutex);
  std::optional<intptr_t> found;
  for (const Registration &known : registrations) {
    if (pointer != known.range.base &&
        !known.range.holds(static_cast<char *>(pointer)))
      continue;
    intptr_t shift = getShift(known.range);
    if (found.value_or(shift) != shift)
      fail("two views of one buffer are registered, and the driver has mapped "
           "them apart; give gpu.host_register the whole buffer");
    found = shift;
  }
  return static_cast<char *>(pointer) + found.value_or(0);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

/// Compiled code passes each pointer that it gives a kernel through this.
void *lanewise_device_address(void *pointer) {
  return getDeviceAddress(pointer);
}

void mgpuMemHostRegister(char *start, uint64_t bytes) {
  registerRange({start, start, start + bytes});
}

void mgpuMemHostUnregister(char *start) {
  unregisterRange({start, start, start + 1});
}

void mgpuMemHostRegisterMemRef(int64_t rank, void *descriptor,
                               int64_t elementBytes) {
  registerRange(getRange(rank, descriptor, elementBytes));
}

void mgpuMemHostUnregisterMemRef(int64_t rank, void *descriptor,
                                 int64_t elementBytes) {
  unregisterRange(getRange(rank, descriptor, elementBytes));
}

/// A memref of one dimension, of any element.
struct DeviceMemRef {
  void *allocated, *aligned;
  int64_t offset, size, stride;
};

DeviceMemRef mgpuMemGetDeviceMemRef1dFloat(void *, void *aligned,
                                           int64_t offset, int64_t size,
                                           int64_t stride) {
  // The caller may have registered it behind our back.
  char *first = static_cast<char *>(aligned) + offset * sizeof(float);
  char *address = static_cast<char *>(aligned) +
                  (getContext() ? getShift({first, first, first}) : 0);
  return {address, address, offset, size, stride};
}

DeviceMemRef mgpuMemGetDeviceMemRef1dInt32(void *allocated, void *aligned,
                                           int64_t offset, int64_t size,
                                           int64_t stride) {
  return mgpuMemGetDeviceMemRef1dFloat(allocated, aligned, offset, size,
                                       stride);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
