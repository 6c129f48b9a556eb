//===- Gpu.cpp - MLIR's GPU entry points on CUDA or HIP -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This file is compiled once for each vendor, as HIP mirrors the CUDA driver.
// All work goes to one stream, in order, so tokens and events carry nothing.
//
//===----------------------------------------------------------------------===//

#include "lanewise/Runtime/Runtime.h"
#include "mlir/ExecutionEngine/CRunnerUtils.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace {
constexpr bool kIsHip = LANEWISE_IS_HIP;
constexpr const char *kGpu = kIsHip ? "AMD GPU" : "NVIDIA GPU",
                     *kDriver = kIsHip ? "libamdhip64.so" : "libcuda.so.1";

thread_local std::string pendingError, takenError;
thread_local std::optional<void *> callerStream;
std::atomic<bool> reportsErrors = true;

void fail(const std::string &message) {
  if (!pendingError.empty())
    return;
  pendingError = message;
  if (reportsErrors)
    std::fprintf(stderr, "lanewise: %s\n", message.c_str());
}

struct Driver {
  void *library = dlopen(kDriver, RTLD_NOW);
  std::string loadError = library ? "" : dlerror();
};

const Driver &getDriver() {
  static const Driver driver;
  return driver;
}

void *findInDriver(const char *name) {
  return getDriver().library ? dlsym(getDriver().library, name) : nullptr;
}

const char *describe(int status) {
  if (kIsHip)
    return reinterpret_cast<const char *(*)(int)>(
        findInDriver("hipGetErrorString"))(status);
  const char *reason = nullptr;
  reinterpret_cast<int (*)(int, const char **)>(
      findInDriver("cuGetErrorString"))(status, &reason);
  return reason ? reason : "unknown error";
}

template <typename... Arguments>
bool invoke(const char *name, void *address, Arguments... arguments) {
  if (!pendingError.empty())
    return false;
  if (!address) {
    fail(getDriver().library
             ? std::string(kDriver) + " has no " + name + "; update the driver"
             : std::string("no ") + kGpu +
                   ": its driver did not load: " + getDriver().loadError);
    return false;
  }
  int status = reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  if (status == 0)
    return true;
  bool isStart = name == std::string(kIsHip ? "hipInit" : "cuInit");
  fail((isStart ? std::string("no usable ") + kGpu
                : name + std::string(" failed")) +
       ": " + describe(status));
  return false;
}

/// Calls the driver. The arguments must have exactly the types that it takes.
#define DRIVER(CUDA, HIP, ...)                                                 \
  invoke(                                                                      \
      kIsHip ? #HIP : #CUDA,                                                   \
      [] {                                                                     \
        static void *address = findInDriver(kIsHip ? #HIP : #CUDA);            \
        return address;                                                        \
      }(),                                                                     \
      __VA_ARGS__)

/// The thread's context; null after an error.
void *getContext() {
  static std::atomic<bool> started = false;
  void *context = nullptr;
  if (!started && DRIVER(cuInit, hipInit, 0U))
    started = true;
  if (!started || !DRIVER(cuCtxGetCurrent, hipCtxGetCurrent, &context))
    return nullptr;
  if (!context &&
      DRIVER(cuDevicePrimaryCtxRetain, hipDevicePrimaryCtxRetain, &context, 0))
    DRIVER(cuCtxSetCurrent, hipCtxSetCurrent, context);
  return context;
}

void *getStream() { return callerStream.value_or(nullptr); }

/// Modules are registered during `dlopen`, when an error could not be reported,
/// so each is loaded into a context when one of its kernels is first wanted.
struct Module {
  const void *image;
  std::mutex mutex;
  std::map<void *, void *> loaded;
  std::map<std::pair<void *, const char *>, void *> kernels;
};

void synchronise() {
  if (!callerStream && getContext())
    DRIVER(cuStreamSynchronize, hipStreamSynchronize, getStream());
}
} // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

const char *lanewise_take_error() {
  takenError = std::exchange(pendingError, {});
  return takenError.empty() ? nullptr : takenError.c_str();
}

void lanewise_report_errors(int enabled) { reportsErrors = enabled; }
void lanewise_set_stream(void *stream) { callerStream = stream; }
void lanewise_reset_stream() { callerStream.reset(); }

void *lanewise_allocate_pinned(size_t bytes) {
  void *memory = nullptr;
  if (getContext())
    DRIVER(cuMemAllocHost_v2, hipMemAllocHost, &memory,
           std::max<size_t>(bytes, 1));
  return memory;
}

void *mgpuModuleLoad(const void *image, size_t) { return new Module{image}; }
void *mgpuModuleLoadJIT(const void *image, int) { return new Module{image}; }

/// The driver may be gone by now; it frees modules with their context.
void mgpuModuleUnload(Module *module) { delete module; }

void *mgpuModuleGetFunction(Module *module, const char *name) {
  void *context = getContext();
  std::scoped_lock lock(module->mutex);
  void *&loaded = module->loaded[context],
       *&kernel = module->kernels[{context, name}];
  if (!kernel && (loaded || DRIVER(cuModuleLoadData, hipModuleLoadData, &loaded,
                                   module->image)))
    DRIVER(cuModuleGetFunction, hipModuleGetFunction, &kernel, loaded, name);
  return kernel;
}

void mgpuLaunchKernel(void *kernel, intptr_t gridX, intptr_t gridY,
                      intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                      intptr_t blockZ, int32_t sharedBytes, void *,
                      void **parameters, void **extra, size_t) {
  constexpr int kMaxDynamicSharedBytes = 8;
  if (gridX == 0 || gridY == 0 || gridZ == 0)
    return;
  if (size_t(gridX | gridY | gridZ | blockX | blockY | blockZ) > INT32_MAX)
    return fail("a launch size is negative or above 2^31 - 1");
  if (!kIsHip && sharedBytes > 0)
    DRIVER(cuFuncSetAttribute, , kernel, kMaxDynamicSharedBytes, sharedBytes);
  DRIVER(cuLaunchKernel, hipModuleLaunchKernel, kernel, unsigned(gridX),
         unsigned(gridY), unsigned(gridZ), unsigned(blockX), unsigned(blockY),
         unsigned(blockZ), unsigned(sharedBytes), getStream(), parameters,
         extra);
}

void *mgpuStreamCreate() { return getStream(); }
void mgpuStreamDestroy(void *) {}
void mgpuStreamSynchronize(void *) { synchronise(); }
void mgpuStreamWaitEvent(void *, void *) {}
void *mgpuEventCreate() { return nullptr; }
void mgpuEventDestroy(void *) {}
void mgpuEventRecord(void *, void *) {}
void mgpuEventSynchronize(void *) { synchronise(); }

void *mgpuMemAlloc(uint64_t bytes, void *, bool isHostShared) {
  constexpr unsigned kAttachGlobal = 1;
  void *memory = nullptr;
  if (bytes == 0 || !getContext())
    return nullptr;
  if (isHostShared)
    DRIVER(cuMemAllocManaged, hipMallocManaged, &memory, size_t(bytes),
           kAttachGlobal);
  else
    DRIVER(cuMemAlloc_v2, hipMalloc, &memory, size_t(bytes));
  return memory;
}

void mgpuMemFree(void *memory, void *) {
  if (memory)
    DRIVER(cuMemFree_v2, hipFree, memory);
}

void mgpuMemcpy(void *to, void *from, size_t bytes, void *) {
  constexpr int kAnyDirection = 4;
  if (!getContext())
    return;
  if (kIsHip)
    DRIVER(, hipMemcpyAsync, to, from, bytes, kAnyDirection, getStream());
  else
    DRIVER(cuMemcpyAsync, , to, from, bytes, getStream());
}

void mgpuMemset32(void *to, unsigned value, size_t count, void *) {
  if (getContext())
    DRIVER(cuMemsetD32Async, hipMemsetD32Async, to, value, count, getStream());
}

void mgpuMemset16(void *to, unsigned short value, size_t count, void *) {
  if (getContext())
    DRIVER(cuMemsetD16Async, hipMemsetD16Async, to, value, count, getStream());
}

void mgpuMemHostRegisterMemRef(int64_t rank, void *descriptor,
                               int64_t elementBytes) {
  constexpr int kMemoryType = 2;
  DynamicMemRefType<char> memref(UnrankedMemRefType<char>{rank, descriptor});
  int64_t span = 1;
  for (int64_t dimension = 0; dimension < rank; ++dimension)
    span += (memref.sizes[dimension] - 1) * memref.strides[dimension];
  void *first = memref.data + memref.offset * elementBytes;
  // Memory that the driver knows already, such as a launcher's, stays as it is.
  int attribute = kMemoryType;
  unsigned type = 0;
  void *result = &type;
  if (span > 0 && getContext() &&
      DRIVER(cuPointerGetAttributes, hipDrvPointerGetAttributes, 1U, &attribute,
             &result, first) &&
      type == 0)
    DRIVER(cuMemHostRegister_v2, hipHostRegister, first,
           size_t(span * elementBytes), 0U);
}

void mgpuMemHostUnregisterMemRef(int64_t rank, void *descriptor,
                                 int64_t elementBytes) {
  DynamicMemRefType<char> memref(UnrankedMemRefType<char>{rank, descriptor});
  DRIVER(cuMemHostUnregister, hipHostUnregister,
         static_cast<void *>(memref.data + memref.offset * elementBytes));
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
