//===- Compile.h - Turns each gpu.module into a gpu.binary ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_COMPILE_H
#define LANEWISE_LIB_PIPELINES_COMPILE_H

#include "lanewise/Pipelines/Pipeline.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"

namespace mlir::lane {

struct CompileOptions : ProgramOptions {
  /// Makes each object the simulator's input: bitcode as it was translated.
  bool forSimulator = false;
  /// Whether the driver loads the objects. Then a cubin comes with its PTX, for
  /// newer GPUs, and PTX alone will do.
  bool allowsPtx = false;
  /// Inside a pass, this runs the passes, with the instruments of that one.
  function_ref<LogicalResult(OpPassManager &, Operation *)> runInPass;
};

struct CompiledObject {
  std::string module;
  Target target;
  std::string bytes;
};

void registerCompilerDialects(DialectRegistry &registry);

/// For the functions below, when they are called from outside a pass.
void loadCompilerDialects(MLIRContext &context);

/// Runs `passes`, which it may use up, with the instruments of `options`.
LogicalResult runPasses(OpPassManager &passes, Operation *op,
                        const CompileOptions &options, bool verifies = true);

/// Times a stage that is no pass, if `options` ask for that.
TimingScope startTimer(const CompileOptions &options, StringRef name);

/// Runs `lane-offload`, if the options ask for it.
LogicalResult offloadIfWanted(ModuleOp module, const CompileOptions &options);

/// Moves the body of each `gpu.launch` into a `gpu.module` with its target.
/// With `compilesHost`, only functions that the host can run are left outside.
LogicalResult outlineKernels(ModuleOp module, const CompileOptions &options,
                             bool compilesHost = false);

/// The `lane.target` of `op`, or of the nearest op around it that has one.
Attribute findNearestTarget(Operation *op);

/// The rest of what `lane-compile` does. Gives the objects that it embeds.
FailureOr<std::vector<CompiledObject>>
compileKernels(ModuleOp module, const CompileOptions &options);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_COMPILE_H
