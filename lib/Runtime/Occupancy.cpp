//===- Occupancy.cpp - How much of the GPU a call has ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Compiled code calls these for `lane.multiprocessors` and
// `lane.resident_clusters`. A device may be a slice of a GPU, and a context or
// a stream may have only some of the device's multiprocessors.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "Runtime/LaunchConfig.h"
#include "Runtime/Streams.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <mutex>

using namespace mlir::lane::runtime;

namespace {
/// CUDA's `CUdevResource`, for multiprocessors.
struct Resource {
  char reserved[96];
  unsigned count;
  char more[44];
};

/// The driver tells how many clusters fit only of a given kernel.
struct Probe {
  void *kernel = nullptr;
  std::map<unsigned, int> counts;
};
} // namespace

/// The default stream stands for the thread's context.
static void *getWorkStream() {
  return isOnCallerStream() ? getCallerStream() : nullptr;
}

static void *findGreenContext() {
  void *green = nullptr;
  DRIVER(cuStreamGetGreenCtx, ).ask(getWorkStream(), &green);
  return green;
}

/// The multiprocessors that the call's work is confined to, or 0.
static size_t countShare() {
  constexpr int kMultiprocessors = 1;
  constexpr uint32_t kMaskWords = 32;
  if (kIsHip) {
    std::bitset<size_t(32) * kMaskWords> mask;
    if (void *stream = getWorkStream())
      DRIVER(, hipExtStreamGetCUMask).ask(stream, kMaskWords, &mask);
    return mask.count();
  }
  Resource resource = {};
  if (void *green = findGreenContext())
    DRIVER(cuGreenCtxGetDevResource, ).call(green, &resource, kMultiprocessors);
  return resource.count;
}

/// Null on a GPU that has no clusters.
static void *loadProbe(int sharedBytes) {
  constexpr int kHasClusters = 120;
  const char *source = ".version 7.8 .target sm_90 .address_size 64 "
                       ".visible .entry probe() { ret; }";
  Uncaptured scope;
  void *module = nullptr, *kernel = nullptr;
  if (getAttribute(kHasClusters) &&
      DRIVER(cuModuleLoadData, ).ask(&module, source) &&
      DRIVER(cuModuleGetFunction, ).call(&kernel, module, "probe")) {
    const DriverFunction &setAttribute = DRIVER(cuFuncSetAttribute, );
    setAttribute.call(kernel, kMaxDynamicSharedBytes, sharedBytes);
    setAttribute.ask(kernel, kAllowsLargeClusters, 1);
  }
  return kernel;
}

/// Workgroups that take all the workgroup memory share no multiprocessor.
static int askForClusters(Probe &probe, unsigned size) {
  constexpr int kMostSharedBytes = 97;
  int bytes = getAttribute(kMostSharedBytes), count = 0;
  if (!probe.kernel)
    probe.kernel = loadProbe(bytes);
  LaunchAttribute cluster = {LaunchAttribute::ClusterSize, {size, 1, 1}};
  LaunchConfig config = {{size, 1, 1},    {1, 1, 1}, unsigned(bytes),
                         getWorkStream(), &cluster,  1};
  Uncaptured scope;
  return probe.kernel && DRIVER(cuOccupancyMaxActiveClusters, )
                             .ask(&count, probe.kernel, &config)
             ? count
             : 0;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

/// After an error this gives 1, so that the caller can still divide by it.
int64_t lanewise_count_multiprocessors() {
  constexpr int kCudaCount = 16, kHipCount = 63;
  if (!getContext())
    return 1;
  int64_t all = std::max(getAttribute(kCudaCount, kHipCount), 1),
          share = int64_t(countShare());
  return share ? std::min(share, all) : all;
}

int64_t lanewise_count_clusters(int64_t size, int64_t multiprocessors) {
  static std::mutex mutex;
  static std::map<ContextId, Probe> probes;
  if (size == 1)
    return multiprocessors;
  std::optional<ContextId> context = getContext();
  if (kIsHip || !context || size < 1 || size > multiprocessors)
    return 0;
  std::scoped_lock lock(mutex);
  Probe &probe = probes[*context];
  // A later green context may have this one's address, and other sections.
  if (findGreenContext())
    return askForClusters(probe, size);
  auto [known, isNew] = probe.counts.try_emplace(size);
  return isNew ? known->second = askForClusters(probe, size) : known->second;
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
