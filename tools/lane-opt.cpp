//===- lane-opt.cpp - mlir-opt with the lane dialect and passes -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/ExternalTools.h"
#include "Launch/Files.h"
#include "Offload/Offload.h"
#include "Tool.h"
#include "lanewise/Pipelines/Lowering.h"
#include "lanewise/Pipelines/Passes.h"
#include "lanewise/Pipelines/TransformOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/WithColor.h"

constexpr const char *kUsage = R"(Usage: lane-opt [options] <input.mlir, or ->

Is mlir-opt, with the lane dialect and three more passes:

  --lane-offload="OPTION=VALUE ..."  Turn linalg into kernels and launches
  --lane-lower="OPTION=VALUE ..."    Lower lane ops and stock cross-lane ops
  --lane-compile="OPTION=VALUE ..."  Compile kernels all the way to gpu.binary

      target=CHIP       gfx942, sm90, ..., if the input names none
      wave=32|64        The default is the chip's
      explain           Remark on the instructions chosen for each op
      explain-svg=FILE  Draw them
      tf32              Let lane-offload use tf32 for products of f32
      format=offload|assembly|bin|fatbin  What lane-compile makes
      line-tables       Give what it makes the source lines

  -o FILE               Where to write the result
  --emit-bytecode       Write bytecode in place of text
  --pass-pipeline=TEXT  Run a textual pipeline
  --help-hidden         List all of upstream's passes and options too
  --version             Print the version
)";

/// `output`, the remarks, and the pictures that the passes in `words` are to
/// draw.
static std::vector<mlir::lane::launch::FileUse>
listOutputs(const std::string &output, llvm::ArrayRef<char *> words) {
  std::vector<mlir::lane::launch::FileUse> outputs = {
      {output, "-o"},
      {mlir::MlirOptMainConfig::createFromCLOptions().getRemarksOutputFile(),
       "--remarks-output-file"}};
  llvm::Regex option(R"re(explain-svg=("([^"]*)"|'([^']*)'|([^ }]*)))re");
  llvm::SmallVector<llvm::StringRef> groups;
  for (llvm::StringRef word : words)
    if (option.match(word, &groups))
      outputs.push_back(
          {(groups[2] + groups[3] + groups[4]).str(), "explain-svg"});
  return outputs;
}

int main(int argc, char **argv) {
  mlir::lane::setUpTool();
  if (mlir::lane::answerHelp(argc, argv, kUsage))
    return 0;
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  mlir::lane::registerLoweringDialects(registry);
  mlir::lane::registerFrontEndSyntax(registry);
  mlir::lane::registerTransformOps(registry);
  mlir::lane::registerLanePasses();
  std::string input, output;
  std::tie(input, output) = mlir::registerAndParseCLIOptions(
      argc, argv, "Lanewise optimiser\n", registry);
  std::string problem = mlir::lane::launch::findOverwrite(
      listOutputs(output, {argv, argv + argc}), {{input, "the input"}});
  if (!problem.empty())
    return llvm::WithColor::error() << problem << '\n', 1;
  if (output == "-")
    return failed(mlir::MlirOptMain(argc, argv, input, output, registry));

  // Given the file itself, a failing MlirOptMain would delete it.
  llvm::InitLLVM init(argc, argv);
  std::string result;
  std::unique_ptr<llvm::MemoryBuffer> buffer =
      mlir::openInputFile(input, &problem);
  if (!buffer)
    return llvm::WithColor::error() << problem << '\n', 1;
  llvm::raw_string_ostream stream(result);
  if (failed(mlir::MlirOptMain(stream, std::move(buffer), registry,
                               mlir::MlirOptMainConfig::createFromCLOptions())))
    return 1;
  llvm::ExitOnError("error: cannot write ")(
      mlir::lane::writeFile(output, result));
  return 0;
}
