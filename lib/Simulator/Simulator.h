//===- Simulator.h - Runs lowered programs on the CPU -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_SIMULATOR_H
#define LANEWISE_LIB_SIMULATOR_SIMULATOR_H

#include "Launch/Frame.h"
#include "Launch/Launch.h"
#include "lanewise/Program/SimulatorOptions.h"

#include <memory>

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane::sim {

class Device : public launch::Device {
public:
  /// Memory that is aligned just as `address` is, as far as a GPU could tell.
  virtual char *allocateLike(uint64_t address, size_t bytes) = 0;
  virtual void release(const char *start) = 0;
  char *allocate(size_t bytes) final { return allocateLike(0, bytes); }

  /// Makes a copy of `block`, whose contents are `bytes`, and points the
  /// block's words at that.
  std::string_view place(const launch::Block &block, std::string_view bytes,
                         std::vector<uint64_t> &words);
};

/// A device that interprets `host`, and the bitcode that is embedded in it. A
/// fault of the program is thrown as a `std::runtime_error` whose message is
/// complete.
std::unique_ptr<Device> createSimulator(std::unique_ptr<llvm::Module> host,
                                        std::string signatures,
                                        SimulatorOptions options);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_SIMULATOR_H
