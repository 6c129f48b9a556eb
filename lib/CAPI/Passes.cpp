//===- Passes.cpp - C API of Lanewise's passes ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise-c/Passes.h"
#include "lanewise/Pipelines/Lowering.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"

using namespace mlir::lane;

void mlirLaneLoadLoweringDialects(MlirContext context) {
  loadLoweringDialects(*unwrap(context));
}

void mlirRegisterLanePasses() { registerLanePasses(); }

MlirPass mlirCreateLaneLowerPass(MlirStringRef target, unsigned waveSize) {
  return wrap(createLaneLowerPass({unwrap(target).str(), waveSize}).release());
}

MlirPass mlirCreateLaneCompilePass(MlirStringRef target, unsigned waveSize,
                                   MlirAttribute format) {
  LaneCompilePassOptions options = {unwrap(target).str(), waveSize};
  if (unwrap(format))
    options.format =
        llvm::cast<CompilationTargetAttr>(unwrap(format)).getValue();
  return wrap(createLaneCompilePass(options).release());
}
