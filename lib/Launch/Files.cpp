//===- Files.cpp - Keeps an output off other files ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Files.h"

#include <filesystem>

using namespace mlir::lane;
namespace fs = std::filesystem;

bool launch::isSameFile(const std::string &first, const std::string &second) {
  std::error_code problem;
  if (first.empty() || second.empty())
    return false;
  if (fs::exists(first, problem))
    return fs::is_regular_file(first, problem) &&
           fs::equivalent(first, second, problem);
  auto resolve = [&](const std::string &path) {
    return fs::weakly_canonical(fs::absolute(path, problem), problem);
  };
  return !resolve(first).empty() && resolve(first) == resolve(second);
}

std::string launch::findOverwrite(const std::vector<FileUse> &outputs,
                                  std::vector<FileUse> inputs) {
  for (const FileUse &output : outputs) {
    if (output.path == "-")
      continue;
    for (const FileUse &other : inputs)
      if (isSameFile(output.path,
                     other.path == "-" ? "/dev/stdin" : other.path))
        return output.role + " would write to '" + output.path +
               "', which is " + other.role + "; name another file";
    inputs.push_back({output.path, "also where " + output.role + " writes"});
  }
  return "";
}
