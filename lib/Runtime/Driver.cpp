//===- Driver.cpp - The driver, its errors and its contexts ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"

#include "lanewise/Runtime/Runtime.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

using namespace mlir::lane;
using namespace mlir::lane::runtime;

namespace {
constexpr const char *kGpu = kIsHip ? "AMD GPU" : "NVIDIA GPU";

thread_local std::string pendingError, takenError;
thread_local bool isHalted = false, inCall = false;
/// The device on which the thread last worked.
thread_local int threadDevice = 0;
std::atomic<bool> reportsErrors = true;

struct Library {
  void *handle = nullptr;
  std::string name, error;
};
} // namespace

/// Only ROCm's development packages hold the name that has no version.
static std::vector<std::string> getLibraryNames() {
  if (!kIsHip)
    return {"libcuda.so.1"};
  const char *rocm = std::getenv("ROCM_PATH");
  std::vector<std::string> names;
  for (const std::string &folder :
       {std::string(), std::string(rocm ? rocm : "/opt/rocm") + "/lib/"})
    for (const char *version : {"", ".7", ".6"})
      names.push_back(folder + "libamdhip64.so" + version);
  return names;
}

static Library openLibrary() {
  std::string error;
  // The caller's streams and memory belong to the copy that it has loaded.
  for (int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const std::string &name : getLibraryNames()) {
      if (void *handle = dlopen(name.c_str(), mode))
        return {handle, name};
      // A file that is there but damaged says more than one that is missing.
      if (const char *reason = dlerror();
          reason && (error.empty() ||
                     std::string(reason).find("No such") == std::string::npos))
        error = reason;
    }
  }
  return {nullptr, "", error};
}

static const Library &getLibrary() {
  static const Library library = openLibrary();
  return library;
}

static std::string describe(int status) {
  const char *reason = nullptr;
  void *address = dlsym(getLibrary().handle,
                        kIsHip ? "hipGetErrorString" : "cuGetErrorString");
  if (address && kIsHip)
    reason = reinterpret_cast<const char *(*)(int)>(address)(status);
  else if (address)
    reinterpret_cast<int (*)(int, const char **)>(address)(status, &reason);
  return reason ? reason : "error " + std::to_string(status);
}

void runtime::fail(const std::string &message) {
  if (std::exchange(isHalted, true))
    return;
  if (pendingError.empty())
    pendingError = message;
  if (reportsErrors)
    std::fprintf(stderr, "lanewise: %s\n", message.c_str());
}

bool runtime::mayWork() {
  // Code from another pipeline does not say where its calls end.
  if (isHalted && !inCall && reportsErrors)
    std::fprintf(stderr,
                 "lanewise: work is skipped until lanewise_take_error has "
                 "fetched this: %s\n",
                 pendingError.c_str());
  return !isHalted;
}

void runtime::setInCall(bool isInCall) {
  inCall = isInCall;
  isHalted = false;
}

bool Uncaptured::exchange() {
  return DRIVER(cuThreadExchangeStreamCaptureMode,
                hipThreadExchangeStreamCaptureMode)
      .ask(&mode);
}

DriverFunction::DriverFunction(const char *name)
    : name(name), address(getLibrary().handle ? dlsym(getLibrary().handle, name)
                                              : nullptr) {}

bool DriverFunction::isReady() const {
  if (!address)
    fail(getLibrary().handle
             ? getLibrary().name + " has no " + name + "; update the driver"
             : std::string("no ") + kGpu +
                   ": its driver did not load: " + getLibrary().error);
  return address != nullptr;
}

bool DriverFunction::check(int status) const {
  if (forgive(status))
    return true;
  bool isStart = name == std::string(kIsHip ? "hipInit" : "cuInit");
  fail((isStart ? std::string("no usable ") + kGpu
                : name + std::string(" failed")) +
       ": " + describe(status));
  return false;
}

/// HIP remembers a failure, which the caller would take for its own.
bool DriverFunction::forgive(int status) {
  if (kIsHip && status != 0 && DRIVER(, hipGetLastError).address)
    DRIVER(, hipGetLastError).invoke();
  return status == 0;
}

static bool start() {
  static std::atomic<bool> hasStarted = false;
  if (!hasStarted && DRIVER(cuInit, hipInit).call(0U))
    hasStarted = true;
  return hasStarted;
}

static bool useDevice(int ordinal) {
  if (kIsHip)
    return DRIVER(, hipSetDevice).call(ordinal);
  int device = 0;
  void *context = nullptr;
  return DRIVER(cuDeviceGet, ).call(&device, ordinal) &&
         DRIVER(cuDevicePrimaryCtxRetain, ).call(&context, device) &&
         DRIVER(cuCtxSetCurrent, ).call(context);
}

int runtime::getDevice() { return threadDevice; }

int runtime::getAttribute(int cuda, int hip) {
  int value = 0;
  DRIVER(cuDeviceGetAttribute, hipDeviceGetAttribute)
      .ask(&value, kIsHip ? hip : cuda, threadDevice);
  return value;
}

/// HIP has one context for each device, and does not say when it has been
/// reset. A stream that is never used tells, since a reset destroys it.
static std::optional<ContextId> getHipContext() {
  constexpr unsigned kNonBlocking = 1;
  static std::mutex mutex;
  static std::map<int, std::pair<ContextId, void *>> contexts;
  static ContextId count = 0;
  if (!DRIVER(, hipGetDevice).call(&threadDevice))
    return std::nullopt;
  std::scoped_lock lock(mutex);
  auto &[id, witness] = contexts[threadDevice];
  if (unsigned flags = 0;
      witness && DRIVER(, hipStreamGetFlags).ask(witness, &flags))
    return id;
  witness = nullptr;
  if (!DRIVER(, hipStreamCreateWithFlags).call(&witness, kNonBlocking))
    return std::nullopt;
  return id = ++count;
}

std::optional<ContextId> runtime::getContext() {
  if (!start())
    return std::nullopt;
  if (kIsHip)
    return getHipContext();
  // This fails if the thread has no context, or one that has been reset.
  const DriverFunction &getId = DRIVER(cuCtxGetId, );
  ContextId id = 0;
  void *current = nullptr;
  if (!getId.ask(current, &id) &&
      !(useDevice(threadDevice) && getId.call(current, &id)))
    return std::nullopt;
  DRIVER(cuCtxGetDevice, ).ask(&threadDevice);
  return id;
}

ContextId runtime::getMemoryOwner(ContextId context) {
  void *stream = nullptr, *primary = nullptr, *green = nullptr;
  if (!kIsHip && DRIVER(cuStreamGetCtx_v2, ).ask(stream, &primary, &green) &&
      green)
    DRIVER(cuCtxGetId, ).call(primary, &context);
  return context;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

const char *lanewise_take_error() {
  isHalted = false;
  takenError = std::exchange(pendingError, {});
  return takenError.empty() ? nullptr : takenError.c_str();
}

void lanewise_report_errors(int enabled) { reportsErrors = enabled; }

/// Makes `ordinal` the thread's device, and gives the one that it had.
/// Switching back to that restores its context, which need not be the primary.
int lanewise_switch_device(int ordinal) {
  thread_local std::pair<int, void *> left;
  auto [lastDevice, lastContext] = std::exchange(left, {});
  // A thread with no context then starts none on another device.
  threadDevice = ordinal;
  int before = getContext() ? threadDevice : ordinal;
  if (before == ordinal)
    return before;
  if (lastContext && lastDevice == ordinal) {
    DRIVER(cuCtxSetCurrent, ).call(lastContext);
    return before;
  }
  left.first = before;
  if (!kIsHip)
    DRIVER(cuCtxGetCurrent, ).call(&left.second);
  useDevice(ordinal);
  return before;
}

void mgpuSetDefaultDevice(int32_t device) {
  if (start())
    useDevice(device);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
