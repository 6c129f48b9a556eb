//===- Grid.cpp - Runs the workgroups of a launch -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Core/Grid.h"

#include "Simulator/Core/Residents.h"
#include "Simulator/Tiles/Checker.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr uint64_t kMaxThreads = 1024, kMostSimulatedThreads = uint64_t(1)
                                                               << 32;

std::optional<Dim3> sim::getSizes(const Function &kernel, StringRef attribute) {
  StringRef text = kernel.getFnAttribute(attribute).getValueAsString();
  if (text.empty())
    return std::nullopt;
  Dim3 sizes = {1, 1, 1};
  for (auto [size, part] : zip(sizes, to_vector(split(text, ','))))
    if (part.getAsInteger(10, size))
      return std::nullopt;
  return sizes;
}

static std::optional<Dim3> getRequiredBlock(const Function &kernel) {
  MDNode *sizes = kernel.getMetadata("reqd_work_group_size");
  if (!sizes)
    return getSizes(kernel, "nvvm.reqntid");
  Dim3 block = {1, 1, 1};
  for (auto [size, operand] : zip(block, sizes->operands()))
    size = mdconst::extract<ConstantInt>(operand)->getZExtValue();
  return block;
}

static std::vector<Allocation> findBuffers(const KernelLaunch &launch) {
  std::vector<Allocation> buffers;
  for (const GlobalValue *global :
       launch.image.usedBuffers.lookup(&launch.kernel))
    if (Allocation buffer = launch.image.workgroupBuffers[global]; buffer.size)
      buffers.push_back(buffer);
  if (launch.image.dynamicBuffer)
    buffers.push_back({launch.image.dynamicBuffer, launch.dynamicSharedBytes,
                       Space::Workgroup});
  stable_sort(buffers, [](const Allocation &a, const Allocation &b) {
    return a.size > b.size;
  });
  return buffers;
}

static void checkLaunch(const KernelLaunch &launch, const Team &team,
                        const Wave &host) {
  const Target &target = team.target;
  auto [x, y, z] = launch.block;
  std::string what = formatv("'{0}' is launched with a block of {1}x{2}x{3}",
                             launch.kernel.getName(), x, y, z);
  if (std::max({x, y, z}) > kMaxThreads || x * y * z > kMaxThreads ||
      x * y * z == 0)
    host.fail(0,
              what + "; a block has 1 to " + Twine(kMaxThreads) + " threads");
  if (std::optional<Dim3> required = getRequiredBlock(launch.kernel);
      required && *required != launch.block)
    host.fail(0, formatv("{0}, but was compiled for {1}x{2}x{3}", what,
                         (*required)[0], (*required)[1], (*required)[2]));
  if (*max_element(launch.grid) > INT32_MAX)
    host.fail(0, "a grid size is negative or above 2^31 - 1");
  auto [columns, rows, layers] = launch.grid;
  if (target.getVendor() == Vendor::NVIDIA &&
      std::max(rows, layers) > UINT16_MAX)
    host.fail(
        0,
        formatv("the grid is {0}x{1}x{2}, but on {3} y and z are at most 65535",
                columns, rows, layers, target.getName()));
  if (SaturatingMultiply(columns * rows, layers * x * y * z) >
      kMostSimulatedThreads)
    host.fail(0, formatv("{0} in a grid of {1}x{2}x{3}, but the simulator runs "
                         "at most 2^32 threads in a launch",
                         what, columns, rows, layers));
  uint64_t bytes = launch.image.dynamicBuffer ? 0 : launch.dynamicSharedBytes;
  for (const Allocation &buffer : team.buffers)
    bytes = SaturatingAdd(bytes, buffer.size);
  if (bytes > target.getWorkgroupMemoryLimit())
    host.fail(
        0, formatv("'{0}' needs {1} bytes of workgroup memory, but {2} has {3}",
                   launch.kernel.getName(), bytes, target.getName(),
                   target.getWorkgroupMemoryLimit()));
}

static Dim3 getClusterShape(const KernelLaunch &launch, const Wave &host) {
  constexpr uint64_t kMostPeers = 16;
  StringRef name = launch.kernel.getName();
  std::optional<Dim3> own = getSizes(launch.kernel, "nvvm.cluster_dim");
  if (own && launch.cluster && own != launch.cluster)
    host.fail(0, formatv("'{0}' is launched in clusters of {1}, but was "
                         "compiled for {2}",
                         name, spell(*launch.cluster), spell(*own)));
  Dim3 shape = own.value_or(launch.cluster.value_or(Dim3{1, 1, 1}));
  if (*max_element(shape) > kMostPeers ||
      shape[0] * shape[1] * shape[2] - 1 >= kMostPeers)
    host.fail(0, formatv("'{0}' has clusters of {1}; a cluster has 1 to {2} "
                         "workgroups",
                         name, spell(shape), kMostPeers));
  for (auto [axis, size, count] : zip(StringRef("xyz"), shape, launch.grid))
    if (count % size != 0)
      host.fail(0,
                formatv("'{0}' runs in clusters of {1} workgroups, so its grid "
                        "must be a multiple of that along {2}, but is {3}",
                        name, size, axis, count));
  return shape;
}

static bool calls(const Function &function, StringRef name) {
  return any_of(instructions(function), [&](const Instruction &instruction) {
    const auto *call = dyn_cast<CallInst>(&instruction);
    return call && getCalleeName(*call).contains(name);
  });
}

/// The most teams that the GPU could hold. Their registers are not known.
static uint64_t countRoom(const KernelLaunch &launch, const Team &team) {
  constexpr uint64_t kMostWorkgroups = 32, kMostThreads = 2048;
  uint64_t bytes = 1;
  for (const Allocation &buffer : team.buffers)
    bytes += buffer.size;
  uint64_t each = std::min(
      {kMostWorkgroups, kMostThreads / product_of(launch.block),
       std::max<uint64_t>(team.target.getWorkgroupMemoryLimit() / bytes, 1)});
  return std::max<uint64_t>(
      launch.multiprocessors * each / product_of(team.shape), 1);
}

void sim::runGrid(const KernelLaunch &launch, const Wave &host, AccessLog &log,
                  uint64_t maxSteps, BankCounts *banks) {
  Image &image = launch.image;
  if (!image.target)
    host.fail(0,
              "the simulator cannot run a gpu.binary; give it the gpu.module");
  Traffic traffic(log, host.dispatch.memory, launch.stream,
                  calls(launch.kernel, "griddepcontrol.wait"));
  Team team = {*image.target, traffic, findBuffers(launch), banks};
  checkLaunch(launch, team, host);
  team.tileChecker = startTileChecks(launch.kernel, launch.grid);
  Dispatch dispatch = {host.dispatch.memory, team.target.getWaveSize(),
                       launch.kernel.getName().str(), launch.grid,
                       launch.block};
  if (image.dynamicBuffer)
    dispatch.memory.limit(image.dynamicBuffer, launch.dynamicSharedBytes);

  team.shape = getClusterShape(launch, host);
  // From CDNA 2 and RDNA on, the compiler puts no wait before an s_barrier.
  if (team.target.has(Feature::MfmaCdna2) || team.target.has(Feature::Dpp8))
    team.storeQueue = Queue::LdsStores;
  team.tracksGlobal = team.target.has(Feature::Tma) &&
                      any_of(*image.module, [](const Function &function) {
                        return calls(function, "cp.async.bulk");
                      });
  runTeams(launch, team, dispatch, countRoom(launch, team), maxSteps);
}
