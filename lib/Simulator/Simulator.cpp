//===- Simulator.cpp - Host code, and the runtime that it calls -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Simulator.h"

#include "Runtime/Support.h"
#include "Simulator/Grid.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"

#include <deque>

using namespace llvm;
using namespace mlir::lane;
using namespace mlir::lane::sim;

namespace {
class Simulator final : public launch::Device {
public:
  Simulator(std::unique_ptr<Module> module, std::string signatures,
            Options options)
      : host(std::move(module), memory,
             [this](Decoder &decoder, CallInst &call) {
               return decodeExternal(decoder, call);
             }),
        signatures(std::move(signatures)), options(options) {}

  std::string getSignatures() override { return signatures; }

  char *allocate(size_t bytes) override {
    if (uint64_t address = memory.allocate(bytes, Space::Global))
      return toPointer(address);
    throw launch::Error(
        "the simulator has no room for it; its limit is 16 GiB in all");
  }

  void call(const std::string &symbol,
            const std::vector<uint64_t> &words) override;

private:
  using Arguments = ArrayRef<Word>;
  using Handler = std::function<Word(Wave &, Arguments)>;

  void run(Function &function, Arguments arguments);
  Handler findHandler(CallInst &call);
  bool decodeExternal(Decoder &decoder, CallInst &call);
  Word loadModule(Wave &wave, Arguments in);
  Word findKernel(Wave &wave, Arguments in);
  Word launchKernel(Wave &wave, Arguments in);

  Memory memory;
  Image host;
  std::deque<Image> images;
  /// A kernel's handle is its place here.
  std::vector<std::pair<Image *, Function *>> kernels;
  std::string signatures;
  Options options;
  BankCounts banks;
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
  images.emplace_back(std::move(*module), memory);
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

Word Simulator::launchKernel(Wave &wave, Arguments in) {
  auto [image, kernel] = kernels.at(in[0]);
  KernelLaunch launch = {
      *image, *kernel, {in[1], in[2], in[3]}, {in[4], in[5], in[6]}, in[7]};
  for (Argument &argument : kernel->args()) {
    Word address = 0;
    std::memcpy(&address,
                reach(wave, 0, in[9] + sizeof(Word) * argument.getArgNo(),
                      sizeof(Word), "load"),
                sizeof(Word));
    for (Leaf leaf :
         getLeaves(argument.getType(), image->module->getDataLayout())) {
      Word word = 0;
      std::memcpy(
          &word, reach(wave, 0, address + leaf.offset, leaf.getBytes(), "load"),
          leaf.getBytes());
      launch.arguments.push_back(word & lowBits(leaf.bits));
    }
  }
  launch.seed = options.seed;
  runGrid(launch, wave, options.maxSteps,
          options.countsBanks ? &banks : nullptr);
  return 0;
}

Simulator::Handler Simulator::findHandler(CallInst &call) {
  StringRef name = getCalleeName(call);
  auto bind = [this](Word (Simulator::*method)(Wave &, Arguments)) {
    return [this, method](Wave &wave, Arguments in) {
      return (this->*method)(wave, in);
    };
  };
  Handler allocate = [this](Wave &wave, Arguments in) {
    Word address = memory.allocate(in[0], Space::Global);
    if (!address)
      wave.fail(0, "the simulator has no room for " + Twine(in[0]) +
                       " more bytes");
    return address;
  };
  Handler release = [this](Wave &wave, Arguments in) {
    if (in[0] && !memory.release(in[0]))
      wave.fail(0, "this memory is not allocated, or has been freed before");
    return 0;
  };
  Handler copy = [](Wave &wave, Arguments in) {
    std::memmove(reach(wave, 0, in[0], in[2], "store"),
                 reach(wave, 0, in[1], in[2], "load"), in[2]);
    return 0;
  };
  auto fill = [](Word bytes) {
    return [=](Wave &wave, Arguments in) {
      char *start =
          reach(wave, 0, in[0], SaturatingMultiply(in[2], bytes), "store");
      for (Word number = 0; number < in[2]; ++number)
        std::memcpy(start + number * bytes, &in[1], bytes);
      return 0;
    };
  };
  const std::map<StringRef, Handler> handlers = {
      {"malloc", allocate},
      {"mgpuMemAlloc", allocate},
      {"free", release},
      {"mgpuMemFree", release},
      {"mgpuMemcpy", copy},
      {"mgpuMemset16", fill(2)},
      {"mgpuMemset32", fill(4)},
      {"mgpuModuleLoad", bind(&Simulator::loadModule)},
      {"mgpuModuleLoadJIT", bind(&Simulator::loadModule)},
      {"mgpuModuleGetFunction", bind(&Simulator::findKernel)},
      {"mgpuLaunchKernel", bind(&Simulator::launchKernel)}};
  if (auto found = handlers.find(name); found != handlers.end())
    return found->second;
  // Work is done as it is queued, and kernels can reach all memory.
  if (name.starts_with("mgpuStream") || name.starts_with("mgpuEvent") ||
      name.starts_with("mgpuMemHost"))
    return [](Wave &, Arguments) { return 0; };
  if (SupportFunction function = findSupportFunction(name))
    return [=](Wave &, Arguments in) {
      function(in.data());
      return 0;
    };
  return nullptr;
}

bool Simulator::decodeExternal(Decoder &decoder, CallInst &call) {
  Handler handler = findHandler(call);
  if (!handler)
    return false;
  Cells in, out = decoder.get(&call);
  for (Value *argument : call.args())
    in.append(decoder.get(argument));
  decoder.generate(out.empty() ? decoder.createCell() : out.front(),
                   [=](Wave &wave, unsigned) {
                     constexpr size_t kMostArguments = 12;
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
          host.module->getNamedGlobal("llvm.global_ctors"))
    for (Value *entry : constructors->getInitializer()->operands())
      run(*cast<Function>(cast<Constant>(entry)->getOperand(1)), {});
  run(*host.module->getFunction(symbol), words);
  banks.print(errs());
}

std::unique_ptr<launch::Device>
sim::createSimulator(std::unique_ptr<Module> host, std::string signatures,
                     Options options) {
  return std::make_unique<Simulator>(std::move(host), std::move(signatures),
                                     options);
}
