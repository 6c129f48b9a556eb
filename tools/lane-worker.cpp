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
#include "Program/SimulationState.h"
#include "lanewise/Program/SharedLibrary.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/InitLLVM.h"

#include <csignal>
#include <cstdio>
#include <iostream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace mlir;
using namespace mlir::lane;
namespace cl = llvm::cl;

static cl::opt<std::string> name("name", cl::desc("What to call the input"));
static cl::opt<std::string> defaultChip("default-target");
static cl::opt<bool> forSimulator("for-simulator"), explain("explain"),
    lineTables("g");
static cl::opt<bool> serves("serve", cl::desc("Simulate calls"));
static cl::opt<int> socketNumber("channel", cl::Required,
                                 cl::desc("The socket that leads to Python"));
static cl::opt<int> parent("parent", cl::Required,
                           cl::desc("The process that this must not outlive"));
static cl::opt<uint64_t> maxSteps("max-steps",
                                  cl::init(SimulatorOptions().maxSteps));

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

/// Ends this process group once Python has gone, however that happened. The
/// kernel's own signal for this would come when a mere thread of Python's ends.
static void watchParent() {
  std::thread([] {
    while (getppid() == parent)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    kill(-getpid(), SIGKILL);
  }).detach();
}

/// Runs `work`. If that ends the process, a copy from before takes its place,
/// and there the result is false.
static bool attempt(function_ref<void()> work) {
  int ends[2];
  pid_t copy = pipe(ends) == 0 ? fork() : -1;
  if (copy < 0)
    llvm::reportFatalUsageError("the simulator cannot fork: " +
                                Twine(llvm::errnoAsErrorCode().message()));
  if (copy == 0) {
    close(ends[1]);
    char unused = 0;
    std::ignore = llvm::sys::RetryAfterSignal(-1, read, ends[0], &unused, 1);
  } else {
    // Python interrupts the work by a signal that is otherwise ignored.
    std::signal(SIGURG, [](int) { std::_Exit(1); });
    try {
      work();
    } catch (const std::exception &fault) {
      std::cerr << fault.what() << '\n';
      llvm::outs().flush();
      std::_Exit(1);
    }
    std::signal(SIGURG, SIG_DFL);
    kill(copy, SIGKILL);
    waitpid(copy, nullptr, 0);
    close(ends[1]);
  }
  close(ends[0]);
  return copy != 0;
}

/// A call is a symbol, its words, and the caller's address of each block of
/// memory. For each block, its bytes and the words that point into it follow.
/// The answer is `fault`, or else `done` and then the bytes of each block.
static void serveCall(Channel &channel, sim::Device &device) {
  std::string symbol = channel.read();
  std::vector<uint64_t> words = channel.readWords();
  std::vector<std::pair<launch::Block, std::string>> given;
  for (uint64_t address : channel.readWords()) {
    auto &[block, bytes] = given.emplace_back();
    bytes = channel.read();
    block = {address, address + bytes.size(), /*isWritten=*/true,
             channel.readWords()};
  }
  std::vector<StringRef> blocks;
  bool isDone = attempt([&] {
    for (const auto &[block, bytes] : given)
      blocks.emplace_back(device.place(block, bytes, words));
    device.call(symbol, words);
    std::cout.flush();
    llvm::outs().flush();
  });
  channel.write(isDone ? "done" : "fault");
  for (StringRef block : blocks) {
    channel.write(block);
    device.release(block.begin());
  }
}

/// The first string is the program. The process that Python knows only waits
/// for those that simulate, of which each fault ends one.
static int serve(Channel &channel) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (fork() != 0) {
    std::signal(SIGTERM, SIG_IGN);
    close(socketNumber);
    watchParent();
    while (wait(nullptr) > 0)
      continue;
    std::_Exit(0);
  }
  llvm::LLVMContext context;
  try {
    std::unique_ptr<sim::Device> device =
        sim::createSimulator(llvm::ExitOnError()(llvm::parseBitcodeFile(
                                 {channel.read(), "program"}, context)),
                             "", {maxSteps});
    while (true)
      serveCall(channel, *device);
  } catch (const std::exception &fault) {
    std::cerr << fault.what() << '\n';
    return 1;
  }
}

/// The files that the targets in `module` link, each with a zero after it.
static std::string listLinks(ModuleOp module) {
  std::string paths;
  auto add = [&](auto target) {
    if (ArrayAttr link = target.getLink())
      for (StringAttr path : link.getAsRange<StringAttr>())
        paths += path.str() + '\0';
  };
  AttrTypeWalker walker;
  walker.addWalk([&](NVVM::NVVMTargetAttr target) { add(target); });
  walker.addWalk([&](ROCDL::ROCDLTargetAttr target) { add(target); });
  module.walk([&](gpu::GPUModuleOp device) {
    walker.walk(device->getAttrDictionary());
  });
  return paths;
}

/// A shared library; or the signatures, a zero and the bitcode.
static std::optional<std::string> compile(const Driver &driver,
                                          ModuleOp module) {
  ProgramOptions options = driver.getCompileOptions();
  options.defaultChip = defaultChip;
  options.explain = explain;
  options.lineTables = lineTables;
  if (!forSimulator)
    return compileSharedLibrary(module, options);
  llvm::LLVMContext context;
  std::optional<Program> program =
      compileForSimulator(module, options, context);
  if (!program)
    return std::nullopt;
  std::string code = program->signatures + '\0';
  llvm::raw_string_ostream stream(code);
  llvm::WriteBitcodeToFile(*program->host, stream);
  return code;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Driver driver(argc, argv, "Compiles and simulates for the Python package");
  // What Python ignores or blocks would be so here too.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  Channel channel(socketNumber);
  if (serves)
    return serve(channel);
  watchParent();
  return driver.run(
      [&](ModuleOp module) {
        std::string links = listLinks(module);
        std::optional<std::string> code = compile(driver, module);
        if (code) {
          channel.write(*code);
          channel.write(links);
        }
        return success(code.has_value());
      },
      name);
}
