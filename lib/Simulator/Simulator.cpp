//===- Simulator.cpp - Host code, and the runtime that it calls -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Simulator.h"

#include "Simulator/Core/Grid.h"
#include "Simulator/Core/Traffic.h"
#include "Simulator/Host/HostCalls.h"
#include "Target/Rates.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"

#include <deque>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
class Simulator final : public Device {
public:
  Simulator(std::unique_ptr<Module> module, std::string signatures,
            SimulatorOptions options)
      : host(std::move(module), memory,
             [this](Decoder &decoder, CallInst &call) {
               return decodeExternal(decoder, call);
             }),
        signatures(std::move(signatures)), options(options) {
    memory.onPolling = [this] { streams.yield(); };
  }

  std::string getSignatures() override { return signatures; }

  void release(const char *start) override {
    memory.release(reinterpret_cast<uintptr_t>(start));
  }

  char *allocateLike(uint64_t model, size_t bytes) override {
    if (uint64_t address =
            memory.allocate(bytes, Space::Global, Memory::kAlignment,
                            model % Memory::kAlignment))
      return toPointer(address);
    throw launch::Error(
        "the simulator has no room for it; its limit is 16 GiB in all");
  }

  void call(const std::string &symbol,
            const std::vector<uint64_t> &words) override;

private:
  unsigned countMultiprocessors(const Image *image) const {
    if (options.multiprocessors || !image || !image->target)
      return std::max(options.multiprocessors, 1U);
    return getRates(*image->target).multiprocessors;
  }
  void run(Function &function, Arguments arguments);
  Handler findHandler(CallInst &call);
  Handler findOffloadHandler(StringRef name);
  bool decodeExternal(Decoder &decoder, CallInst &call);
  Word loadModule(Wave &wave, Arguments in);
  Word findKernel(Wave &wave, Arguments in);
  Word launchKernel(Wave &wave, Arguments in, std::optional<Dim3> cluster);

  Memory memory;
  Image host;
  std::deque<Image> images;
  /// A kernel's handle is its place here.
  std::vector<std::pair<Image *, Function *>> kernels;
  std::string signatures;
  SimulatorOptions options;
  BankCounts banks;
  AccessLog log;
  bool hasStarted = false;
  /// Of the calls under way, the oldest first.
  std::vector<Word> workspaces;
  /// The images that hold an access by which a kernel could wait for another.
  DenseSet<Image *> pollingImages;
  /// Last, as a kernel that it abandons still uses the rest.
  Streams streams;
};
} // namespace

Word Simulator::loadModule(Wave &wave, Arguments in) {
  const Allocation *blob = memory.find(in[0], 1);
  auto module = parseBitcodeFile(
      {StringRef(toPointer(in[0]), blob ? blob->size : 0), "kernels"},
      host.module->getContext());
  if (errorToBool(module.takeError()))
    wave.fail(0,
              "the simulator cannot run a gpu.binary; give it the gpu.module");
  Image &image = images.emplace_back(std::move(*module), memory);
  for (Function &function : *image.module)
    for (Instruction &instruction : instructions(function))
      if (instruction.isAtomic() || instruction.isVolatile())
        pollingImages.insert(&image);
  return images.size() - 1;
}

Word Simulator::findKernel(Wave &wave, Arguments in) {
  Image &image = images.at(in[0]);
  std::pair kernel(&image, image.module->getFunction(toPointer(in[1])));
  if (!kernel.second)
    wave.fail(0, "there is no kernel '" + Twine(toPointer(in[1])) + "'");
  if (!is_contained(kernels, kernel))
    kernels.push_back(kernel);
  return find(kernels, kernel) - kernels.begin();
}

Word Simulator::launchKernel(Wave &wave, Arguments in,
                             std::optional<Dim3> cluster) {
  auto [image, kernel] = kernels.at(in[0]);
  in = in.drop_front(cluster ? cluster->size() : 0);
  KernelLaunch launch = {
      *image, *kernel, {in[1], in[2], in[3]}, {in[4], in[5], in[6]}, in[7]};
  std::vector<Word> copies;
  for (Argument &argument : kernel->args()) {
    Word address = 0;
    std::memcpy(&address,
                reach(wave, 0, in[9] + sizeof(Word) * argument.getArgNo(),
                      sizeof(Word), "load"),
                sizeof(Word));
    if (Type *type = argument.getParamByValType()) {
      Word bytes = image->module->getDataLayout().getTypeAllocSize(type);
      copies.push_back(sim::allocate(wave, bytes, Origin::Parameter));
      std::memcpy(toPointer(copies.back()),
                  reach(wave, 0, address, bytes, "load"), bytes);
      launch.arguments.push_back(copies.back());
      continue;
    }
    for (Leaf leaf :
         getLeaves(argument.getType(), image->module->getDataLayout())) {
      Word word = 0;
      std::memcpy(
          &word, reach(wave, 0, address + leaf.offset, leaf.getBytes(), "load"),
          leaf.getBytes());
      launch.arguments.push_back(word & lowBits(leaf.bits));
    }
  }
  launch.cluster = cluster;
  launch.seed = options.seed;
  launch.stream = in[8];
  launch.multiprocessors = countMultiprocessors(image);
  streams.enqueue(
      wave, in[8],
      [this, copies, launch = std::move(launch)](const Wave &caller) {
        runGrid(launch, caller, log, options.maxSteps,
                options.countsBanks ? &banks : nullptr);
        for (Word copy : copies)
          memory.release(copy);
      },
      pollingImages.contains(image) ? image : nullptr);
  return 0;
}

Handler Simulator::findOffloadHandler(StringRef name) {
  const std::map<StringRef, Handler> handlers = {
      {"lanewise_count_multiprocessors",
       [this](Wave &, Arguments) {
         return countMultiprocessors(images.empty() ? nullptr : &images[0]);
       }},
      // Each kernel that has a griddepcontrol.wait counts as starting early.
      {"lanewise_start_early", [](Wave &, Arguments) { return 0; }},
      {"lanewise_count_workspaces",
       [this](Wave &, Arguments) { return workspaces.size(); }},
      {"lanewise_take_workspace",
       [this](Wave &wave, Arguments in) {
         Word address = sim::allocate(wave, in[0], Origin::Device);
         // What was never written must not pass for zeros.
         std::memset(toPointer(address), 0xFF, in[0]);
         return workspaces.emplace_back(address);
       }},
      {"lanewise_release_workspaces",
       [this](Wave &wave, Arguments in) {
         streams.synchronizeAll();
         for (; workspaces.size() > in[0]; workspaces.pop_back())
           sim::release(wave, 0, workspaces.back());
         return 0;
       }},
      {"lanewise_copy_constant", [](Wave &wave, Arguments in) {
         auto *copy = reinterpret_cast<Word *>(
             reach(wave, 0, in[0], sizeof(Word), "store"));
         if (!*copy) {
           *copy = sim::allocate(wave, in[2], Origin::Device);
           std::memcpy(toPointer(*copy), toPointer(in[1]), in[2]);
         }
         return *copy;
       }}};
  auto found = handlers.find(name);
  return found == handlers.end() ? nullptr : found->second;
}

Handler Simulator::findHandler(CallInst &call) {
  StringRef name = getCalleeName(call);
  if (Handler handler = findOffloadHandler(name))
    return handler;
  if (name == "mgpuModuleLoad" || name == "mgpuModuleLoadJIT")
    return [this](Wave &wave, Arguments in) { return loadModule(wave, in); };
  if (name == "mgpuModuleGetFunction")
    return [this](Wave &wave, Arguments in) { return findKernel(wave, in); };
  if (name == "mgpuLaunchKernel")
    return [this](Wave &wave, Arguments in) {
      return launchKernel(wave, in, std::nullopt);
    };
  if (name == "mgpuLaunchClusterKernel")
    return [this](Wave &wave, Arguments in) {
      return launchKernel(wave, in, Dim3{in[1], in[2], in[3]});
    };
  Handler handler = findHostFunction(name, streams);
  if (!handler || !name.starts_with("mgpu"))
    return handler;
  return [this, handler](Wave &wave, Arguments in) {
    log.firstInFlight = 0;
    return handler(wave, in);
  };
}

bool Simulator::decodeExternal(Decoder &decoder, CallInst &call) {
  Cells in, out = decoder.get(&call);
  for (Value *argument : call.args())
    in.append(decoder.get(argument));
  // A kernel reaches registered memory by the host's own addresses.
  if (getCalleeName(call).starts_with("mgpuMemGetDeviceMemRef") &&
      in.size() == out.size())
    return decoder.alias(&call, in), true;
  Handler handler = findHandler(call);
  if (!handler)
    return false;
  decoder.generate(out.empty() ? decoder.createCell() : out.front(),
                   [=](Wave &wave, unsigned) {
                     constexpr size_t kMostArguments = 16;
                     auto words = map_to_vector<kMostArguments>(
                         in, [&](Cell cell) { return *wave[cell]; });
                     words.resize(kMostArguments);
                     return handler(wave, words);
                   });
  return true;
}

void Simulator::run(Function &function, Arguments arguments) {
  // A step of the host is one lane's, and far quicker than a subgroup's.
  uint64_t limit = SaturatingMultiply<uint64_t>(options.maxSteps, 16);
  Dispatch dispatch = {memory};
  Wave wave(dispatch, 0);
  wave.start(host.getCode(function), arguments);
  wave.run(limit);
  if (wave.state != Wave::State::Done)
    wave.fail(0, "host code has not ended after " + Twine(limit) +
                     " steps; if it does end, raise --max-steps");
}

void Simulator::call(const std::string &symbol,
                     const std::vector<uint64_t> &words) {
  if (GlobalVariable *constructors =
          host.module->getNamedGlobal("llvm.global_ctors");
      constructors && !std::exchange(hasStarted, true))
    for (Value *entry : constructors->getInitializer()->operands())
      run(*cast<Function>(cast<Constant>(entry)->getOperand(1)), {});
  run(*host.module->getFunction(symbol), words);
  streams.synchronizeAll();
  banks.print(errs());
}

std::string_view Device::place(const launch::Block &block,
                               std::string_view bytes,
                               std::vector<uint64_t> &words) {
  char *start = allocateLike(block.start, bytes.size());
  copy(bytes, start);
  for (uint64_t pointer : block.pointers)
    words[pointer] += reinterpret_cast<uintptr_t>(start) - block.start;
  return {start, bytes.size()};
}

std::unique_ptr<Device> sim::createSimulator(std::unique_ptr<Module> host,
                                             std::string signatures,
                                             SimulatorOptions options) {
  return std::make_unique<Simulator>(std::move(host), std::move(signatures),
                                     options);
}
