//===- Grid.cpp - Runs the workgroups of a launch -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Grid.h"

#include "Simulator/Workgroup.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr uint64_t kMaxThreads = 1024, kMostSimulatedThreads = uint64_t(1)
                                                               << 32;

/// Subgroups take turns, so that one can wait for another in a loop.
constexpr uint64_t kTurn = 1 << 16;

static std::optional<Dim3> getRequiredBlock(const Function &kernel) {
  Dim3 block = {1, 1, 1};
  if (MDNode *sizes = kernel.getMetadata("reqd_work_group_size")) {
    for (auto [size, operand] : zip(block, sizes->operands()))
      size = mdconst::extract<ConstantInt>(operand)->getZExtValue();
    return block;
  }
  StringRef sizes = kernel.getFnAttribute("nvvm.reqntid").getValueAsString();
  if (sizes.empty())
    return std::nullopt;
  for (auto [size, text] : zip(block, to_vector(split(sizes, ','))))
    if (text.getAsInteger(10, size))
      return std::nullopt;
  return block;
}

/// Whether `kernel`, or a function that it calls, uses `value`.
static bool isUsedIn(const Value *value, const Function &kernel,
                     DenseSet<const Value *> &seen) {
  if (value == &kernel || !seen.insert(value).second)
    return value == &kernel;
  return any_of(value->users(), [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    return isUsedIn(instruction ? instruction->getFunction() : user, kernel,
                    seen);
  });
}

static std::vector<Allocation> findBuffers(const KernelLaunch &launch) {
  std::vector<Allocation> buffers;
  for (auto [global, buffer] : launch.image.workgroupBuffers)
    if (DenseSet<const Value *> seen;
        buffer.size != 0 && isUsedIn(global, launch.kernel, seen))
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

/// The workgroups along x that form a cluster.
static uint64_t getClusterSize(const KernelLaunch &launch, const Wave &host) {
  constexpr uint64_t kMostPeers = 16;
  StringRef sizes =
      launch.kernel.getFnAttribute("nvvm.cluster_dim").getValueAsString();
  uint64_t size = 1;
  if (!sizes.empty() &&
      (sizes.consumeInteger(10, size) || size - 1 >= kMostPeers ||
       !is_contained({"", ",1", ",1,1"}, sizes)))
    host.fail(
        0, "the simulator knows only clusters of up to 16 workgroups along x");
  if (launch.grid[0] % size != 0)
    host.fail(0, formatv("'{0}' shares loads among {1} workgroups, so its grid "
                         "must be a multiple of that along x, but is {2}",
                         launch.kernel.getName(), size, launch.grid[0]));
  return size;
}

/// Lets `waves` go on, if all that have not ended wait at a barrier of `kind`.
static bool passBarrier(ArrayRef<Wave *> waves, Wave::State kind) {
  const auto *waiting =
      find_if(waves, [&](Wave *wave) { return wave->state == kind; });
  if (waiting == waves.end() || any_of(waves, [&](Wave *wave) {
        return wave->state != kind && wave->state != Wave::State::Done;
      }))
    return false;
  const Wave &first = **waiting;
  Knowledge known;
  for (auto [number, wave] : enumerate(waves)) {
    bool hasEnded = wave->state == Wave::State::Done;
    if (hasEnded || wave->getInstruction() != first.getInstruction())
      first.fail(
          first.getFirstLane(),
          "a barrier is missed by subgroup " + Twine(number) +
              (hasEnded ? ", which has ended" : ", which is at another"));
    known.join(wave->timeline.release());
  }
  for (Wave *wave : waves) {
    wave->state = Wave::State::Running;
    // The cluster's barrier is relaxed, and orders no memory.
    if (kind == Wave::State::AtBarrier)
      wave->timeline.known = known;
  }
  return true;
}

static void runTeam(Team &team, ArrayRef<Wave *> waves, uint64_t maxSteps) {
  auto find = [&](Wave::State state) -> Wave * {
    const auto *found =
        find_if(waves, [=](Wave *wave) { return wave->state == state; });
    return found == waves.end() ? nullptr : *found;
  };
  size_t size = waves.size() / team.members.size();
  for (uint64_t steps = 0;;) {
    uint64_t events = team.events;
    for (Workgroup &member : team.members) {
      member.enter();
      for (Wave &wave : member.waves) {
        if (wave.state == Wave::State::Polling)
          wave.state = Wave::State::Running;
        steps += wave.run(kTurn);
      }
      team.events += passBarrier(waves.slice(member.rank * size, size),
                                 Wave::State::AtBarrier);
    }
    team.events += passBarrier(waves, Wave::State::AtClusterBarrier);

    Wave *running = find(Wave::State::Running), *blamed = running;
    for (auto state : {Wave::State::Polling, Wave::State::AtBarrier,
                       Wave::State::AtClusterBarrier})
      blamed = blamed ? blamed : find(state);
    if (!blamed)
      return;
    if (!running && team.events == events)
      blamed->fail(blamed->getFirstLane(),
                   "deadlock: this wait never ends, as every other subgroup "
                   "waits too or has ended");
    if (steps > maxSteps)
      blamed->fail(blamed->getFirstLane(),
                   "a workgroup has not ended after " + Twine(maxSteps) +
                       " steps; if it does end, raise --max-steps");
  }
}

void sim::runGrid(const KernelLaunch &launch, const Wave &host,
                  uint64_t maxSteps, BankCounts *banks) {
  Image &image = launch.image;
  if (!image.target)
    host.fail(0,
              "the simulator cannot run a gpu.binary; give it the gpu.module");
  Team team = {*image.target, findBuffers(launch), banks};
  checkLaunch(launch, team, host);
  Dispatch dispatch = {host.dispatch.memory, team.target.getWaveSize(),
                       launch.kernel.getName().str(), launch.grid,
                       launch.block};
  if (image.dynamicBuffer)
    dispatch.memory.limit(image.dynamicBuffer, launch.dynamicSharedBytes);

  std::vector<Wave *> waves;
  for (uint64_t size = getClusterSize(launch, host);
       team.members.size() < size;)
    append_range(waves, make_pointer_range(
                            team.members.emplace_back(team, dispatch).waves));
  const Code &code = image.getCode(launch.kernel);
  for (uint64_t z : seq(launch.grid[2])) {
    for (uint64_t y : seq(launch.grid[1])) {
      for (uint64_t x = 0; x < launch.grid[0]; x += team.members.size()) {
        for (Workgroup &member : team.members)
          member.start(code, launch.arguments, {x + member.rank, y, z});
        runTeam(team, waves, maxSteps);
        for (const Workgroup &member : team.members)
          member.finish();
      }
    }
  }
}
