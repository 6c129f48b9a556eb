//===- Pipeline.h - From linalg or lane ops to binaries ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PIPELINES_PIPELINE_H
#define LANEWISE_PIPELINES_PIPELINE_H

#include "lanewise/Dialect/TargetLookup.h"

#include <functional>

namespace mlir {
class OpPassManager;
class PassManager;
class TimingScope;
} // namespace mlir

namespace mlir::lane {

/// The options of the tools.
struct ProgramOptions {
  /// As `--target` and `--wave`. It must agree with a target that the IR names.
  TargetRequest request;
  /// The chip of a library or a simulation whose target is named nowhere. With
  /// none, that is an error for a library, and the simulator takes `generic`.
  std::string defaultChip;
  /// What each kernel becomes.
  CompilationTarget format = CompilationTarget::Binary;
  /// Whether to remark on each choice, and a file to draw the moves in.
  bool explain = false;
  std::string explainSvg;
  /// Whether a profiler can show the source's lines.
  bool lineTables = false;
  /// Whether `lane-offload` runs first, and whether it lets products of f32 use
  /// tf32.
  bool offloads = false, allowsTf32 = false;
  /// For a library or a simulation. This sees each pass manager before it runs,
  /// and may give it instruments, as `applyPassManagerCLOptions` does.
  std::function<LogicalResult(PassManager &)> configurePasses;
  /// Takes the time of each such pass, and of each stage that is no pass.
  TimingScope *timing = nullptr;
};

/// Lets `context` parse the lane dialect and all of upstream's, and loads those
/// that compiling needs.
void loadProgramDialects(MLIRContext &context);

/// Adds the passes that turn each kernel of a module into a `gpu.binary`, and
/// before that, if the options say so, `linalg` into kernels. What is left is
/// host code in upstream's dialects, and the host ops of the runtime.
void buildLanePipeline(OpPassManager &passes, const ProgramOptions &options);

} // namespace mlir::lane

#endif // LANEWISE_PIPELINES_PIPELINE_H
