//===- lane-lsp-server.cpp - The language server for editors --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tool.h"
#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

constexpr const char *kUsage = R"(Usage: lane-lsp-server [options]

Gives an editor diagnostics, completion and navigation in MLIR files with lane
ops. It speaks the Language Server Protocol on standard input and output.

  --log=error|info|verbose  What to write to standard error
  --pretty                  Indent the JSON
  --version                 Print the version
)";

int main(int argc, char **argv) {
  mlir::lane::setUpTool();
  if (mlir::lane::answerHelp(argc, argv, kUsage))
    return 0;
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registry.insert<mlir::lane::LaneDialect>();
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
