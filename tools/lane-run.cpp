//===- lane-run.cpp - Runs a kernel or a program --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "Program/SimulationState.h"
#include "lanewise/Program/SharedLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/InitLLVM.h"

#include <iostream>

using namespace mlir;
using namespace mlir::lane;
namespace cl = llvm::cl;

namespace {
enum class Device : uint8_t { Simulator, Cuda };
} // namespace

static cl::opt<Device>
    device("device", cl::desc("Where to run"), cl::cat(getOptionCategory()),
           cl::values(clEnumValN(Device::Simulator, "sim",
                                 "The simulator, on the CPU (the default)"),
                      clEnumValN(Device::Cuda, "cuda", "An NVIDIA GPU")));
static cl::opt<std::string>
    entry("entry", cl::init("main"), cl::value_desc("name"),
          cl::desc("A kernel or a host function; the default is main"),
          cl::cat(getOptionCategory()));
static cl::opt<std::string> grid("grid", cl::value_desc("x,y,z"),
                                 cl::desc("The workgroups of a kernel"),
                                 cl::cat(getOptionCategory()));
static cl::opt<std::string> block("block", cl::value_desc("x,y,z"),
                                  cl::desc("The threads of each"),
                                  cl::cat(getOptionCategory()));
static cl::list<std::string>
    arguments("arg",
              cl::desc("The next argument: x.npy, zeros as 64x8xf32, or i32=7"),
              cl::cat(getOptionCategory()));
static cl::list<std::string> outputs(
    "out", cl::value_desc("N=file.npy"), cl::cat(getOptionCategory()),
    cl::desc("Save argument N after the run; without it, memrefs are printed"));
static cl::opt<uint64_t> maxSteps(
    "max-steps", cl::init(SimulatorOptions().maxSteps),
    cl::cat(getOptionCategory()),
    cl::desc(
        "The instructions after which the simulator gives up on a workgroup"));
static cl::opt<uint64_t>
    schedule("schedule", cl::value_desc("seed"), cl::cat(getOptionCategory()),
             cl::desc("Run subgroups in other orders, on the simulator"));

static cl::opt<bool> bankConflicts(
    "bank-conflicts", cl::cat(getOptionCategory()),
    cl::desc("Count the bank conflicts of each op, on the simulator"));

static cl::opt<unsigned> multiprocessors(
    "multiprocessors", cl::value_desc("count"), cl::cat(getOptionCategory()),
    cl::desc("What the simulator answers to lane.multiprocessors"));

static LogicalResult simulate(Driver &driver, ModuleOp module,
                              const launch::Request &request) {
  std::optional<Simulation> simulation =
      Simulation::compile(module, driver.getCompileOptions(),
                          {maxSteps, bankConflicts, schedule, multiprocessors});
  if (!simulation)
    return failure();
  launch::run(*simulation->getState().device, request);
  return success();
}

static LogicalResult runOnGpu(Driver &driver, ModuleOp module,
                              const launch::Request &request) {
  ProgramOptions options = driver.getCompileOptions();
  // The driver compiles the PTX of the oldest chip for whichever GPU there is.
  options.defaultChip = "sm80";
  if (options.request.chip.empty())
    options.format = CompilationTarget::Assembly;
  std::optional<std::string> library = compileSharedLibrary(module, options);
  if (!library)
    return failure();
  SmallString<128> path;
  if (std::error_code code =
          llvm::sys::fs::createTemporaryFile("lanewise", "so", path))
    return Driver::fail("cannot make a temporary file: " + code.message());
  llvm::FileRemover remover(path);
  if (failed(Driver::write(path, *library)))
    return failure();
  launch::runSharedLibrary(std::string(path), request);
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Driver driver(argc, argv,
                "Runs a kernel or a program on the simulator or an NVIDIA GPU");
  launch::Request request = {entry, grid, block, arguments, outputs};
  return driver.run([&](ModuleOp module) {
    try {
      launch::checkOutputs(request, Driver::getInputPath());
      return (device == Device::Cuda ? runOnGpu : simulate)(driver, module,
                                                            request);
    } catch (const launch::Error &error) {
      return Driver::fail(error.what());
    } catch (const std::exception &fault) {
      std::cerr << fault.what() << '\n';
      return failure();
    }
  });
}
