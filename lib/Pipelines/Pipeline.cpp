//===- Pipeline.cpp - From linalg or lane ops to binaries -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Pipelines/Pipeline.h"

#include "Offload/Offload.h"
#include "Pipelines/Compile.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::lane;

void lane::loadProgramDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerCompilerDialects(registry);
  registerFrontEndSyntax(registry, &context);
  context.appendDialectRegistry(registry);
  loadCompilerDialects(context);
}

void lane::buildLanePipeline(OpPassManager &passes,
                             const ProgramOptions &options) {
  if (options.offloads) {
    LaneOffloadPassOptions offload = {options.request.chip,
                                      options.request.waveSize};
    offload.explain = options.explain;
    offload.tf32 = options.allowsTf32;
    passes.addPass(createLaneOffloadPass(offload));
  }
  LaneCompilePassOptions compile = {options.request.chip,
                                    options.request.waveSize};
  compile.explain = options.explain;
  compile.explainSvg = options.explainSvg;
  compile.format = options.format;
  compile.lineTables = options.lineTables;
  passes.addPass(createLaneCompilePass(compile));
}
