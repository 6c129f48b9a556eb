//===- Driver.h - What lane-compile and lane-run share ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TOOLS_DRIVER_H
#define LANEWISE_TOOLS_DRIVER_H

#include "lanewise/Pipelines/Pipeline.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/CommandLine.h"

namespace mlir::lane {

/// The options that `--help` shows.
llvm::cl::OptionCategory &getOptionCategory();

/// Declares the options for the input and the target, and parses the command
/// line.
class Driver {
public:
  Driver(int argc, char **argv, StringRef overview);

  /// Reads the input, and runs `action` with diagnostics going to the terminal.
  /// Locations have `name`, if one is given. Gives the exit status.
  int run(function_ref<LogicalResult(ModuleOp)> action, StringRef name = {});

  ProgramOptions getCompileOptions() const;
  static const std::string &getInputPath();

  /// Prints an error that has no place in the input.
  static LogicalResult fail(const Twine &message);
  static LogicalResult write(StringRef path, StringRef bytes);

private:
  DefaultTimingManager timers;
  mutable TimingScope timing;
};

} // namespace mlir::lane

#endif // LANEWISE_TOOLS_DRIVER_H
