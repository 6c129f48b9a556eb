//===- Files.h - Keeps an output off other files ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_FILES_H
#define LANEWISE_LIB_LAUNCH_FILES_H

#include <string>
#include <vector>

namespace mlir::lane::launch {

/// A file that a command uses. `-` is standard input or output.
struct FileUse {
  std::string path;
  /// What it is to the command, such as "the input".
  std::string role;
};

/// Whether two paths lead to one ordinary file, which need not exist yet.
bool isSameFile(const std::string &first, const std::string &second);

/// Says which of `outputs` would replace one of `inputs`, or another output.
/// Empty if none would.
std::string findOverwrite(const std::vector<FileUse> &outputs,
                          std::vector<FileUse> inputs);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_FILES_H
