//===- ExternalTools.h - Runs assemblers and linkers ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_EXTERNALTOOLS_H
#define LANEWISE_LIB_BACKEND_EXTERNALTOOLS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace mlir::lane {

struct Tool {
  /// The names that it goes by, separated by spaces.
  const char *names;
  /// What to do if it is missing.
  const char *advice;
};

constexpr Tool kLld = {"ld.lld ld.lld-22",
                       "install lld-22, or ask for assembly"};
constexpr Tool kPtxas = {"ptxas",
                         "install the CUDA toolkit and put it on PATH or in "
                         "CUDA_HOME, or ask for assembly"};
constexpr Tool kFatbinary = {"fatbinary", kPtxas.advice};

/// Replaces the file at `path` whole, or not at all.
llvm::Error writeFile(llvm::StringRef path, llvm::StringRef bytes);

/// Looks beside this program, among the tools of LLVM, in `CUDA_HOME`, and
/// then on `PATH`.
std::optional<std::string> findTool(const Tool &tool);

/// Runs `tool`, with no shell, and gives its output file. In `arguments`, `{N}`
/// is a file that holds `inputs[N]`, and `{out}` the output. What the tool
/// prints goes to `messages`, if that is given.
llvm::Expected<std::string> runTool(const Tool &tool,
                                    llvm::ArrayRef<std::string> arguments,
                                    llvm::ArrayRef<llvm::StringRef> inputs,
                                    std::string *messages = nullptr);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_EXTERNALTOOLS_H
