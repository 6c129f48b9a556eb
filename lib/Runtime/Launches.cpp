//===- Launches.cpp - Modules and their kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"
#include "Runtime/LaunchConfig.h"
#include "Runtime/Streams.h"

#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

using namespace mlir::lane::runtime;

namespace {
/// Modules are registered during `dlopen`, when an error could not be reported,
/// so each is loaded into a context when one of its kernels is first wanted.
struct Module {
  struct Loaded {
    void *handle = nullptr;
    std::map<std::string, void *, std::less<>> kernels;
    bool isWhole = false;
  };
  const void *image;
  std::mutex mutex;
  std::map<ContextId, Loaded> loaded;
};

using Sizes = std::array<intptr_t, 3>;

thread_local bool startsNextEarly = false;
} // namespace

static bool checkSizes(char axis, intptr_t cluster, intptr_t grid,
                       intptr_t block) {
  const char *problem = nullptr;
  if (size_t(cluster | grid | block) > INT32_MAX)
    problem = "a launch size is negative or above 2^31 - 1";
  else if (kIsHip && uint64_t(grid) * block > UINT32_MAX)
    problem = "HIP launches at most 2^32 - 1 threads along a dimension";
  else if (kIsHip && cluster != 1)
    problem = "HIP launches no clusters of workgroups";
  else if (cluster == 0 || grid % cluster != 0)
    problem = "a grid must be whole clusters";
  if (problem)
    fail(problem + std::string(", but ") + axis + " has " +
         std::to_string(grid) + " workgroups of " + std::to_string(block) +
         " threads" +
         (cluster == 1 ? "" : " in clusters of " + std::to_string(cluster)));
  return !problem;
}

static void launch(void *kernel, Sizes cluster, Sizes grid, Sizes block,
                   int32_t sharedBytes, void *stream, void **parameters,
                   void **extra) {
  constexpr uint64_t kPortableCluster = 8;
  bool startsEarly = std::exchange(startsNextEarly, false);
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
    return;
  LaunchAttribute attributes[] = {{LaunchAttribute::ClusterSize, {}},
                                  {LaunchAttribute::StartsEarly, {1}}};
  LaunchConfig config = {{}, {}, unsigned(sharedBytes), stream};
  uint64_t peers = 1;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (!checkSizes("xyz"[axis], cluster[axis], grid[axis], block[axis]))
      return;
    peers *= attributes[0].values[axis] = cluster[axis];
    config.grid[axis] = grid[axis];
    config.block[axis] = block[axis];
  }
  const DriverFunction &setAttribute = DRIVER(cuFuncSetAttribute, );
  if (!kIsHip && sharedBytes > 0)
    setAttribute.call(kernel, kMaxDynamicSharedBytes, sharedBytes);
  if (peers > kPortableCluster)
    setAttribute.call(kernel, kAllowsLargeClusters, 1);
  if (!mayWork())
    return;
  config.attributes = &attributes[peers == 1];
  config.numAttributes = (peers > 1) + startsEarly;
  if (config.numAttributes != 0)
    DRIVER(cuLaunchKernelEx, ).call(&config, kernel, parameters, extra);
  else
    DRIVER(cuLaunchKernel, hipModuleLaunchKernel)
        .call(kernel, config.grid[0], config.grid[1], config.grid[2],
              config.block[0], config.block[1], config.block[2],
              config.sharedBytes, stream, parameters, extra);
}

/// CUDA loads each kernel at its first use, and may wait for running kernels to
/// do so. One that waits for a kernel on another stream would then never end.
static void loadEveryKernel(void *module) {
  unsigned count = 0;
  if (!DRIVER(cuModuleGetFunctionCount, ).ask(&count, module))
    return;
  std::vector<void *> kernels(count);
  if (DRIVER(cuModuleEnumerateFunctions, ).call(kernels.data(), count, module))
    for (void *kernel : kernels)
      DRIVER(cuFuncLoad, ).call(kernel);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void *mgpuModuleLoad(const void *image, size_t) { return new Module{image}; }
void *mgpuModuleLoadJIT(const void *image, int) { return new Module{image}; }

/// The driver may be gone by now; it frees modules with their context.
void mgpuModuleUnload(void *module) { delete static_cast<Module *>(module); }

void *mgpuModuleGetFunction(void *opaque, const char *name) {
  std::optional<ContextId> context = getContext();
  if (!context)
    return nullptr;
  Module &module = *static_cast<Module *>(opaque);
  std::scoped_lock lock(module.mutex);
  auto &[handle, kernels, isWhole] = module.loaded[*context];
  if (!handle &&
      !DRIVER(cuModuleLoadData, hipModuleLoadData).call(&handle, module.image))
    return nullptr;
  if (!kIsHip && !isOnCallerStream() && !std::exchange(isWhole, true))
    loadEveryKernel(handle);
  if (auto found = kernels.find(name); found != kernels.end())
    return found->second;
  void *kernel = nullptr;
  if (DRIVER(cuModuleGetFunction, hipModuleGetFunction)
          .call(&kernel, handle, name))
    kernels[name] = kernel;
  return kernel;
}

/// Lets the thread's next kernel start before the one ahead of it has ended.
/// That kernel waits by itself before it touches memory.
void lanewise_start_early() { startsNextEarly = true; }

void mgpuLaunchKernel(void *kernel, intptr_t gridX, intptr_t gridY,
                      intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                      intptr_t blockZ, int32_t sharedBytes, void *stream,
                      void **parameters, void **extra, size_t) {
  launch(kernel, {1, 1, 1}, {gridX, gridY, gridZ}, {blockX, blockY, blockZ},
         sharedBytes, stream, parameters, extra);
}

void mgpuLaunchClusterKernel(void *kernel, intptr_t clusterX, intptr_t clusterY,
                             intptr_t clusterZ, intptr_t gridX, intptr_t gridY,
                             intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                             intptr_t blockZ, int32_t sharedBytes, void *stream,
                             void **parameters, void **extra) {
  launch(kernel, {clusterX, clusterY, clusterZ}, {gridX, gridY, gridZ},
         {blockX, blockY, blockZ}, sharedBytes, stream, parameters, extra);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
