//===- lane-compile.cpp - Compiles kernels for a chip ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver.h"
#include "Instruments.h"
#include "Launch/Files.h"
#include "Pipelines/Compile.h"
#include "lanewise/Program/SharedLibrary.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::lane;
namespace cl = llvm::cl;

namespace {
enum class Emit : uint8_t { LLVM, Asm, Bin, Shared };
} // namespace

static cl::opt<Emit> emit(
    "emit", cl::desc("What to make"), cl::init(Emit::Asm),
    cl::cat(getOptionCategory()),
    cl::values(clEnumValN(Emit::LLVM, "llvm", "Optimised LLVM IR"),
               clEnumValN(Emit::Asm, "asm", "GCN or PTX text (the default)"),
               clEnumValN(Emit::Bin, "bin", "An hsaco or cubin"),
               clEnumValN(Emit::Shared, "shared",
                          "A shared library with the host functions")));
static cl::opt<std::string> outputPath("o", cl::value_desc("file"),
                                       cl::init("-"),
                                       cl::desc("Where to write it"),
                                       cl::cat(getOptionCategory()));
static cl::opt<std::string>
    explain("explain", cl::ValueOptional, cl::value_desc("file.svg"),
            cl::cat(getOptionCategory()),
            cl::desc("Remark on the instructions chosen for each op, and draw "
                     "them if a file is named"));
static cl::opt<bool>
    lineTables("g", cl::cat(getOptionCategory()),
               cl::desc("Give the kernels line tables, for a profiler"));
static cl::opt<bool> listTargets("list-targets",
                                 cl::desc("Print the chips and their features"),
                                 cl::cat(getOptionCategory()));

static void printTargets() {
  for (const Target &target : Target::getKnownTargets()) {
    SmallVector<StringRef> features;
    for (Feature feature : getAllFeatures())
      if (target.has(feature))
        features.push_back(stringify(feature));
    SmallVector<unsigned, 2> sizes = target.getWaveSizes();
    llvm::outs() << llvm::formatv(
        "{0,-16} {1,-8} {2,-10} wave {3,-6:$[,]} descriptor {4,-5} {5}\n",
        target.getName(), stringify(target.getVendor()),
        stringify(target.getFamily()),
        llvm::make_range(sizes.begin(), sizes.end()),
        stringify(target.getDescriptorKind()), llvm::join(features, " "));
  }
}

static std::string disassemble(StringRef bitcode) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text)
      << *cantFail(llvm::parseBitcodeFile({bitcode, "kernels"}, context));
  return text;
}

/// Refuses `paths` for the objects if a file would be lost.
static LogicalResult checkOutputs(ArrayRef<std::string> paths) {
  std::vector<launch::FileUse> outputs = {
      {explain, "--explain"}, {getRemarkPath(), "--remarks-output-file"}};
  for (const std::string &path : paths)
    outputs.push_back({path, "-o"});
  std::string problem =
      launch::findOverwrite(outputs, {{Driver::getInputPath(), "the input"}});
  return problem.empty() ? success() : Driver::fail(problem);
}

/// Several objects go to `STEM.MODULE.CHIP.EXTENSION`, or to standard output. A
/// name that comes again has `CHIP-2`, and so on.
static std::vector<std::string> nameFiles(ArrayRef<CompiledObject> objects) {
  if (objects.size() == 1 || outputPath == "-")
    return {objects.size(), outputPath};
  std::vector<std::string> paths;
  llvm::StringMap<unsigned> counts;
  for (const CompiledObject &object : objects) {
    std::string name = object.module + "." + object.target.getName().str();
    llvm::replace(name, '/', '_');
    if (unsigned count = ++counts[name]; count > 1)
      name += "-" + std::to_string(count);
    SmallString<128> path(outputPath);
    llvm::sys::path::replace_extension(
        path, name + llvm::sys::path::extension(outputPath));
    paths.emplace_back(path);
  }
  return paths;
}

static LogicalResult writeObjects(ArrayRef<CompiledObject> objects) {
  if (objects.empty())
    return Driver::fail("the input has no kernel; put one in a gpu.module, use "
                        "gpu.launch, or give --offload for linalg");
  if (objects.size() > 1 && outputPath == "-" && emit == Emit::Bin)
    return Driver::fail("there are several binaries; name a file with -o");
  std::vector<std::string> paths = nameFiles(objects);
  if (failed(checkOutputs(paths)))
    return failure();
  for (auto [object, path] : llvm::zip_equal(objects, paths)) {
    if (path != outputPath)
      llvm::errs() << "writing " << path << '\n';
    if (failed(Driver::write(path, emit == Emit::LLVM
                                       ? disassemble(object.bytes)
                                       : object.bytes)))
      return failure();
  }
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Driver driver(argc, argv, "Compiles MLIR kernels for an NVIDIA or AMD chip");
  if (listTargets)
    return printTargets(), 0;
  if (failed(checkOutputs({outputPath})))
    return 1;
  return driver.run([&](ModuleOp module) -> LogicalResult {
    CompileOptions options = {driver.getCompileOptions()};
    options.explain = explain.getNumOccurrences() != 0;
    options.explainSvg = explain;
    options.lineTables = lineTables;
    if (emit == Emit::Shared) {
      std::optional<std::string> library =
          compileSharedLibrary(module, options);
      return library ? Driver::write(outputPath, *library) : failure();
    }
    if (emit != Emit::Bin)
      options.format = emit == Emit::LLVM ? CompilationTarget::Offload
                                          : CompilationTarget::Assembly;
    if (failed(offloadIfWanted(module, options)) ||
        failed(outlineKernels(module, options)))
      return failure();
    std::optional<std::vector<CompiledObject>> objects =
        compileKernels(module, options);
    return objects ? writeObjects(*objects) : failure();
  });
}
