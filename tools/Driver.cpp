//===- Driver.cpp - What lane-compile and lane-run share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "Instruments.h"
#include "Tool.h"

#include "Backend/ExternalTools.h"
#include "Launch/Files.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::lane;
namespace cl = llvm::cl;

cl::OptionCategory &lane::getOptionCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

static cl::opt<std::string> inputPath(cl::Positional,
                                      cl::desc("<input.mlir, or ->"),
                                      cl::init("-"),
                                      cl::cat(getOptionCategory()));
static cl::opt<std::string>
    chip("target", cl::value_desc("chip"),
         cl::desc("gfx942, sm90, ..., if the input names none"),
         cl::cat(getOptionCategory()));
static cl::opt<unsigned> wave("wave", cl::value_desc("size"),
                              cl::desc("32 or 64; the default is the chip's"),
                              cl::cat(getOptionCategory()));

static cl::opt<bool> offload("offload",
                             cl::desc("First turn linalg into fused kernels"),
                             cl::cat(getOptionCategory()));
static cl::opt<bool>
    tf32("tf32", cl::desc("With --offload, let products of f32 use tf32"),
         cl::cat(getOptionCategory()));

Driver::Driver(int argc, char **argv, StringRef overview) {
  registerInstrumentOptions(getOptionCategory());
  setUpTool();
  cl::ParseCommandLineOptions(argc, argv, overview);
  applyDefaultTimingManagerCLOptions(timers);
  timing = timers.getRootScope();
}

LogicalResult Driver::fail(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return failure();
}

LogicalResult Driver::write(StringRef path, StringRef bytes) {
  llvm::Error error = writeFile(path, bytes);
  return error ? fail("cannot write " + toString(std::move(error))) : success();
}

ProgramOptions Driver::getCompileOptions() const {
  ProgramOptions options = {{chip, wave}};
  options.offloads = offload;
  options.allowsTf32 = tf32;
  options.configurePasses = applyPassManagerCLOptions;
  options.timing = &timing;
  return options;
}

const std::string &Driver::getInputPath() { return inputPath; }

int Driver::run(function_ref<LogicalResult(ModuleOp)> action, StringRef name) {
  if (!chip.empty())
    if (llvm::Error error = Target::parse(chip, wave).takeError())
      return failed(fail(toString(std::move(error))));
  if (tf32 && !offload)
    return failed(fail(
        "--tf32 acts only with --offload; give lane.mma the attribute tf32"));
  if (std::string problem =
          launch::findOverwrite({{getRemarkPath(), "--remarks-output-file"}},
                                {{inputPath, "the input"}});
      !problem.empty())
    return failed(fail(problem));
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!buffer)
    return failed(
        fail("cannot read " + inputPath + ": " + buffer.getError().message()));
  StringRef text = (*buffer)->getBuffer();
  if (name.empty())
    name = (*buffer)->getBufferIdentifier();
  if (text.starts_with("\xEF\xBB\xBF") || text.starts_with("\xFF\xFE") ||
      text.starts_with("\xFE\xFF"))
    return failed(fail(
        name + " starts with a byte order mark; save it as UTF-8 without one"));

  MLIRContext context;
  context.printOpOnDiagnostic(false);
  loadProgramDialects(context);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, name),
                             SMLoc());
  SourceMgrDiagnosticHandler handler(sources, &context);
  if (failed(enableRemarks(context)))
    return 1;
  TimingScope parsing = timing.nest("Parser");
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  parsing.stop();
  return !module || failed(action(*module));
}
