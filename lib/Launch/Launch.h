//===- Launch.h - Runs an entry point on command-line arguments -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Nothing here needs LLVM, so `lane-launch` can go to a GPU's machine alone.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_LAUNCH_LAUNCH_H
#define LANEWISE_LIB_LAUNCH_LAUNCH_H

#include "Launch/Argument.h"

namespace mlir::lane::launch {

/// The options that `lane-run` and `lane-launch` share, as they were typed.
struct Request {
  std::string entry = "main", grid, block;
  std::vector<std::string> arguments, outputs;
};

/// Somewhere that a program runs. Its methods throw when it cannot.
class Device {
public:
  virtual ~Device() = default;
  virtual std::string getSignatures() = 0;
  /// Zeroed memory that both host code and kernels can reach.
  virtual char *allocate(size_t bytes) = 0;
  virtual void call(const std::string &symbol,
                    const std::vector<uint64_t> &words) = 0;
};

/// Throws if an output would replace the file `program`, another output, or the
/// file of an argument other than its own.
void checkOutputs(const Request &request, const std::string &program);

/// Runs `request`, and then saves its outputs or prints its memrefs.
void run(Device &device, const Request &request);

/// The same on a GPU, for a library from `lane-compile --emit shared`.
void runSharedLibrary(const std::string &path, const Request &request);

} // namespace mlir::lane::launch

#endif // LANEWISE_LIB_LAUNCH_LAUNCH_H
