//===- SimulationState.h - What a Simulation holds --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_SIMULATIONSTATE_H
#define LANEWISE_LIB_PROGRAM_SIMULATIONSTATE_H

#include "Program/Program.h"
#include "Simulator/Simulator.h"
#include "lanewise/Program/Simulation.h"
#include "llvm/IR/LLVMContext.h"

namespace mlir::lane {

struct detail::SimulationState {
  llvm::LLVMContext context;
  std::vector<launch::Signature> signatures;
  std::unique_ptr<sim::Device> device;
  /// A fault leaves the device in the middle of its work.
  bool hasFaulted = false;
};

/// The first half of `Simulation::compile`, for a program that another process
/// will simulate.
FailureOr<Program> compileForSimulator(ModuleOp module,
                                       const ProgramOptions &options,
                                       llvm::LLVMContext &context);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_SIMULATIONSTATE_H
