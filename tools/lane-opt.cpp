//===- lane-opt.cpp - mlir-opt with the lane dialect and passes -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  registry.insert<mlir::lane::LaneDialect>();
  mlir::lane::registerLanePasses();
  std::string input, output;
  std::tie(input, output) = mlir::registerAndParseCLIOptions(
      argc, argv, "Lanewise optimiser\n", registry);
  if (output == "-")
    return failed(mlir::MlirOptMain(argc, argv, input, output, registry));

  // Given the file itself, a failing MlirOptMain would delete it.
  llvm::InitLLVM init(argc, argv);
  std::string problem, result;
  std::unique_ptr<llvm::MemoryBuffer> buffer =
      mlir::openInputFile(input, &problem);
  if (!buffer)
    return llvm::WithColor::error() << problem << '\n', 1;
  llvm::raw_string_ostream stream(result);
  if (failed(mlir::MlirOptMain(stream, std::move(buffer), registry,
                               mlir::MlirOptMainConfig::createFromCLOptions())))
    return 1;
  llvm::ExitOnError("error: cannot write ")(
      llvm::writeToOutput(output, [&](llvm::raw_ostream &os) {
        os << result;
        return llvm::Error::success();
      }));
  return 0;
}
