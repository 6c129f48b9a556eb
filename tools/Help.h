//===- Help.h - Short answers to --help and --version -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TOOLS_HELP_H
#define LANEWISE_TOOLS_HELP_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::lane {

inline void setVersionPrinter() {
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &os) {
    os << "Lanewise " LANEWISE_VERSION ", with LLVM " LLVM_VERSION_STRING "\n";
  });
}

/// For tools whose options are upstream's, and too many to list. Prints `usage` if it is asked for, and tells whether it was.
inline bool answerHelp(int argc, char **argv, llvm::StringRef usage) {
  setVersionPrinter();
  bool isAsked = llvm::any_of(llvm::ArrayRef(argv, argc), [](llvm::StringRef word) {
    return llvm::is_contained({"--help", "-help", "-h"}, word);
  });
  if (isAsked)
    llvm::outs() << usage;
  return isAsked;
}

} // namespace mlir::lane

#endif // LANEWISE_TOOLS_HELP_H
