//===- Grid.h - Runs the workgroups of a launch -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_GRID_H
#define LANEWISE_LIB_SIMULATOR_CORE_GRID_H

#include "Simulator/Core/Banks.h"
#include "Simulator/Instructions/Decoder.h"

namespace mlir::lane::sim {

struct AccessLog;

struct KernelLaunch {
  Image &image;
  llvm::Function &kernel;
  Dim3 grid, block;
  uint64_t dynamicSharedBytes;
  std::vector<Word> arguments;
  /// The shape of a cluster, if the launch gives one.
  std::optional<Dim3> cluster;
  /// Picks the order in which subgroups run.
  uint64_t seed = 0;
  Word stream = 0;
  unsigned multiprocessors = 1;
};

/// The sizes in an attribute such as `nvvm.reqntid`, if the kernel has it.
std::optional<Dim3> getSizes(const llvm::Function &kernel,
                             llvm::StringRef attribute);

/// `host` is blamed for a launch that no GPU would take. A workgroup may take
/// `maxSteps` steps.
void runGrid(const KernelLaunch &launch, const Wave &host, AccessLog &log,
             uint64_t maxSteps, BankCounts *banks);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_GRID_H
