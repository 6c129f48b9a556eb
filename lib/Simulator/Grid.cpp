//===- Grid.cpp - Runs the workgroups of a launch -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Grid.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

constexpr uint64_t kMaxThreads = 1024;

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

static bool isUsedIn(const Value *value, const Function &function) {
  return any_of(value->users(), [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    return instruction ? instruction->getFunction() == &function
                       : isUsedIn(user, function);
  });
}

static void checkLaunch(const KernelLaunch &launch, const Target &target,
                        const Wave &host) {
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
  uint64_t bytes = launch.dynamicSharedBytes;
  for (auto [global, buffer] : launch.image.workgroupBuffers)
    bytes += isUsedIn(global, launch.kernel) ? buffer.size : 0;
  if (bytes > target.getWorkgroupMemoryLimit())
    host.fail(
        0, formatv("'{0}' needs {1} bytes of workgroup memory, but {2} has {3}",
                   launch.kernel.getName(), bytes, target.getName(),
                   target.getWorkgroupMemoryLimit()));
}

static void runWorkgroup(std::vector<Wave> &waves, uint64_t maxSteps) {
  auto find = [&](Wave::State state) {
    return find_if(waves,
                   [=](const Wave &wave) { return wave.state == state; });
  };
  for (uint64_t steps = 0;;) {
    for (Wave &wave : waves)
      steps += wave.run(kTurn);
    auto running = find(Wave::State::Running),
         waiting = find(Wave::State::AtBarrier);
    if (running == waves.end() && waiting == waves.end())
      return;
    if (const Wave &blamed = running == waves.end() ? *waiting : *running;
        steps > maxSteps)
      blamed.fail(blamed.getFirstLane(),
                  "a workgroup has not ended after " + Twine(maxSteps) +
                      " steps; if it does end, raise --max-steps");
    if (running != waves.end())
      continue;
    const Instruction *barrier = waiting->getInstruction();
    for (Wave &wave : waves) {
      if (wave.state == Wave::State::Done || wave.getInstruction() != barrier)
        waiting->fail(
            waiting->getFirstLane(),
            "a barrier is missed by subgroup " + Twine(&wave - waves.data()) +
                (wave.state == Wave::State::Done ? ", which has ended"
                                                 : ", which is at another"));
      wave.state = Wave::State::Running;
    }
  }
}

void sim::runGrid(const KernelLaunch &launch, const Wave &host,
                  uint64_t maxSteps) {
  Image &image = launch.image;
  if (!image.target)
    host.fail(0,
              "the simulator cannot run a gpu.binary; give it the gpu.module");
  checkLaunch(launch, *image.target, host);
  Dispatch dispatch = {host.dispatch.memory, image.target->getWaveSize(),
                       launch.kernel.getName().str(), launch.grid,
                       launch.block};
  if (image.dynamicBuffer)
    dispatch.memory.limit(image.dynamicBuffer, launch.dynamicSharedBytes);
  std::vector<Wave> waves;
  uint64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  for (uint64_t number : seq(divideCeil(threads, dispatch.waveSize)))
    waves.emplace_back(dispatch, number);

  const Code &code = image.getCode(launch.kernel);
  auto &[x, y, z] = dispatch.workgroup;
  for (z = 0; z < launch.grid[2]; ++z) {
    for (y = 0; y < launch.grid[1]; ++y) {
      for (x = 0; x < launch.grid[0]; ++x) {
        // All ones is NaN, so a read of memory that nobody wrote stands out.
        for (auto [global, buffer] : image.workgroupBuffers)
          std::memset(toPointer(buffer.address), 0xFF,
                      buffer.size ? buffer.size : launch.dynamicSharedBytes);
        dispatch.undefinedMemory.clear();
        for (Wave &wave : waves)
          wave.start(code, launch.arguments);
        runWorkgroup(waves, maxSteps);
      }
    }
  }
}
