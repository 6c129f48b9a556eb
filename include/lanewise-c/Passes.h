//===- Passes.h - C API of Lanewise's passes ----------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_C_PASSES_H
#define LANEWISE_C_PASSES_H

#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Loads the lane dialect, and all those that `lane-lower` creates ops of.
MLIR_CAPI_EXPORTED void mlirLaneLoadLoweringDialects(MlirContext context);

/// Lets a textual pipeline name `lane-offload`, `lane-lower` and
/// `lane-compile`, with all their options.
MLIR_CAPI_EXPORTED void mlirRegisterLanePasses(void);

/// An empty `target` and a `waveSize` of 0 leave the choice to the IR.
MLIR_CAPI_EXPORTED MlirPass mlirCreateLaneLowerPass(MlirStringRef target,
                                                    unsigned waveSize);

/// `format` is a `#lane.compilation_target`, or null for `bin`.
MLIR_CAPI_EXPORTED MlirPass mlirCreateLaneCompilePass(MlirStringRef target,
                                                      unsigned waveSize,
                                                      MlirAttribute format);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_PASSES_H
