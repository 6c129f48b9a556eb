//===- Compile.h - Turns each gpu.module into a gpu.binary ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_COMPILE_H
#define LANEWISE_LIB_PIPELINES_COMPILE_H

#include "lanewise/Pipelines/Pipeline.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane {

struct CompileOptions : ProgramOptions {
  /// Makes each object the simulator's input: bitcode as it was translated.
  bool forSimulator = false;
  /// Whether the driver loads the objects. Then a cubin comes with its PTX, for
  /// newer GPUs, and PTX alone will do.
  bool allowsPtx = false;
};

struct CompiledObject {
  std::string module;
  Target target;
  std::string bytes;
};

void registerCompilerDialects(DialectRegistry &registry);

/// For the functions below, when they are called from outside a pass.
void loadCompilerDialects(MLIRContext &context);

/// Runs `lane-offload`, if the options ask for it.
LogicalResult offloadIfWanted(ModuleOp module, const CompileOptions &options);

/// Moves the body of each `gpu.launch` into a `gpu.module` with its target.
LogicalResult outlineKernels(ModuleOp module, const TargetRequest &request);

/// The rest of what `lane-compile` does. Gives the objects that it embeds.
FailureOr<std::vector<CompiledObject>>
compileKernels(ModuleOp module, const CompileOptions &options);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_COMPILE_H
