//===- SimulatorOptions.h - How the simulator runs --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PROGRAM_SIMULATOROPTIONS_H
#define LANEWISE_PROGRAM_SIMULATOROPTIONS_H

#include <cstdint>

namespace mlir::lane {

/// The options of `lane-run`.
struct SimulatorOptions {
  /// The instructions that each workgroup may take.
  uint64_t maxSteps = 200'000'000;
  /// Whether to report bank conflicts on standard error.
  bool countsBanks = false;
  /// Picks the order in which subgroups run.
  uint64_t seed = 0;
  /// What host code is told of the GPU. With 0, what is usual for the chip.
  unsigned multiprocessors = 0;
};

} // namespace mlir::lane

#endif // LANEWISE_PROGRAM_SIMULATOROPTIONS_H
