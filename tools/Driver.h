//===- Driver.h - What lane-compile and lane-run share ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TOOLS_DRIVER_H
#define LANEWISE_TOOLS_DRIVER_H

#include "Program/Program.h"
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

  CompileOptions getCompileOptions() const;
  static const std::string &getInputPath();

  /// A shared library of `module`, with machine code if it can be made.
  FailureOr<std::string> compileSharedLibrary(ModuleOp module,
                                              CompileOptions options) const;

  /// Prints an error that has no place in the input.
  static LogicalResult fail(const Twine &message);
  static LogicalResult write(StringRef path, StringRef bytes);

private:
  const char *program;
};

} // namespace mlir::lane

#endif // LANEWISE_TOOLS_DRIVER_H
