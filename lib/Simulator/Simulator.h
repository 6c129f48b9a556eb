//===- Simulator.h - Runs lowered programs on the CPU -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_SIMULATOR_H
#define LANEWISE_LIB_SIMULATOR_SIMULATOR_H

#include "Launch/Launch.h"

#include <memory>

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane::sim {

constexpr uint64_t kDefaultMaxSteps = 200'000'000;

struct Options {
  /// What each workgroup, and the host code, may take.
  uint64_t maxSteps = kDefaultMaxSteps;
  /// Whether to report bank conflicts on standard error.
  bool countsBanks = false;
  /// Picks the order in which subgroups run.
  uint64_t seed = 0;
  /// What host code is told of the GPU. With 0, what is usual for the chip.
  unsigned multiprocessors = 0;
};

class Device : public launch::Device {
public:
  /// Memory that is aligned just as `address` is, as far as a GPU could tell.
  virtual char *allocateLike(uint64_t address, size_t bytes) = 0;
  virtual void release(const char *start) = 0;
  char *allocate(size_t bytes) final { return allocateLike(0, bytes); }
};

/// A device that interprets `host`, and the bitcode that is embedded in it. A
/// fault of the program is thrown as a `std::runtime_error` whose message is
/// complete.
std::unique_ptr<Device> createSimulator(std::unique_ptr<llvm::Module> host,
                                        std::string signatures,
                                        Options options);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_SIMULATOR_H
