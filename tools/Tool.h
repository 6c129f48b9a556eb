//===- Tool.h - What every tool sets up and answers -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TOOLS_TOOL_H
#define LANEWISE_TOOLS_TOOL_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::lane {

/// Gives `--version` our answer, and turns a fatal error of LLVM's, which would
/// abort, into a failure.
inline void setUpTool() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    llvm::errs() << "error: LLVM cannot go on: " << reason << '\n';
    llvm::sys::RunInterruptHandlers();
    std::_Exit(1);
  });
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &os) {
    os << "Lanewise " LANEWISE_VERSION ", with LLVM " LLVM_VERSION_STRING "\n";
  });
}

/// For tools whose options are upstream's, and too many to list. Prints `usage`
/// if it is asked for, and tells whether it was.
inline bool answerHelp(int argc, char **argv, llvm::StringRef usage) {
  bool isAsked =
      llvm::any_of(llvm::ArrayRef(argv, argc), [](llvm::StringRef word) {
        return llvm::is_contained({"--help", "-help", "-h"}, word);
      });
  if (isAsked)
    llvm::outs() << usage;
  return isAsked;
}

} // namespace mlir::lane

#endif // LANEWISE_TOOLS_TOOL_H
