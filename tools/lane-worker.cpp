//===- lane-worker.cpp - Compiles and simulates for Python ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The Python package runs this, so that LLVM stays out of the interpreter: it
// can clash with no other copy there, and its fatal errors end only this
// process. The options and messages are private to the two.
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "Simulator/Simulator.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/InitLLVM.h"

#include <cstdio>
#include <iostream>

using namespace mlir;
using namespace mlir::lane;
namespace cl = llvm::cl;

static cl::opt<std::string> name("name", cl::desc("What to call the input"));
static cl::opt<std::string> defaultChip("default-target");
static cl::opt<bool> forSimulator("for-simulator"), explain("explain"),
    lineTables("g");
static cl::opt<int> socketNumber("serve", cl::init(-1),
                                 cl::desc("Simulate the calls on this socket"));
static cl::opt<uint64_t> maxSteps("max-steps", cl::init(sim::kDefaultMaxSteps));

namespace {
/// Carries strings, each after a word with its length.
class Channel {
public:
  explicit Channel(int socket)
      : in(fdopen(socket, "rb")), out(fdopen(socket, "wb")) {}

  /// The end of the input is the end of the work.
  std::string read() {
    uint64_t size = 0;
    std::string text;
    if (std::fread(&size, sizeof(size), 1, in) != 1)
      std::_Exit(0);
    text.resize(size);
    if (std::fread(text.data(), 1, size, in) != size)
      std::_Exit(0);
    return text;
  }

  std::vector<uint64_t> readWords() {
    std::string text = read();
    std::vector<uint64_t> words(text.size() / sizeof(uint64_t));
    llvm::copy(text, reinterpret_cast<char *>(words.data()));
    return words;
  }

  void write(StringRef text) {
    uint64_t size = text.size();
    std::fwrite(&size, sizeof(size), 1, out);
    std::fwrite(text.data(), 1, size, out);
    std::fflush(out);
  }

private:
  std::FILE *in, *out;
};
} // namespace

/// A call is a symbol, its words, and the caller's address of each block of
/// memory. For each block, its bytes and the words that point into it follow.
/// The answer is an empty string, and then the bytes of each block.
static void serveCall(Channel &channel, sim::Device &device) {
  std::string symbol = channel.read();
  std::vector<uint64_t> words = channel.readWords();
  std::vector<StringRef> blocks;
  for (uint64_t address : channel.readWords()) {
    std::string bytes = channel.read();
    char *copy = device.allocateLike(address, bytes.size());
    llvm::copy(bytes, copy);
    blocks.emplace_back(copy, bytes.size());
    for (uint64_t pointer : channel.readWords())
      words[pointer] += reinterpret_cast<uintptr_t>(copy) - address;
  }
  device.call(symbol, words);
  std::cout.flush();
  llvm::outs().flush();
  channel.write("");
  for (StringRef block : blocks) {
    channel.write(block);
    device.release(block.begin());
  }
}

/// The first string is the program. A fault ends the process.
static int serve() {
  Channel channel(socketNumber);
  llvm::LLVMContext context;
  std::unique_ptr<sim::Device> device =
      sim::createSimulator(llvm::ExitOnError()(llvm::parseBitcodeFile(
                               {channel.read(), "program"}, context)),
                           "", {maxSteps});
  try {
    while (true)
      serveCall(channel, *device);
  } catch (const std::exception &fault) {
    std::cerr << fault.what() << '\n';
    return 1;
  }
}

/// Writes a shared library; or the signatures, a zero and the bitcode.
static LogicalResult compile(const Driver &driver, ModuleOp module) {
  CompileOptions options = driver.getCompileOptions();
  options.defaultChip = defaultChip;
  options.forSimulator = forSimulator;
  options.explain = explain;
  options.lineTables = lineTables;
  if (!forSimulator) {
    std::optional<std::string> library =
        driver.compileSharedLibrary(module, options);
    return library ? Driver::write("-", *library) : failure();
  }
  llvm::LLVMContext context;
  std::optional<Program> program = compileProgram(module, options, context);
  if (!program)
    return failure();
  llvm::outs() << program->signatures << '\0';
  llvm::WriteBitcodeToFile(*program->host, llvm::outs());
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Driver driver(argc, argv, "Compiles and simulates for the Python package");
  if (socketNumber >= 0)
    return serve();
  return driver.run([&](ModuleOp module) { return compile(driver, module); },
                    name);
}
