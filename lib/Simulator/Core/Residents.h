//===- Residents.h - Which workgroup runs next ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_RESIDENTS_H
#define LANEWISE_LIB_SIMULATOR_CORE_RESIDENTS_H

// Teams start in the order of their numbers, and one runs to its end before the
// next starts, unless it talks. Then further teams start, and they all take
// turns at random, so that each may be overtaken between any two of its
// atomics.

#include "Simulator/Core/Grid.h"
#include "Simulator/Core/Schedule.h"

namespace mlir::lane::sim {

/// Each team is a copy of `model`, which has no members. The GPU can hold
/// `room` at once.
void runTeams(const KernelLaunch &launch, const Team &model,
              const Dispatch &dispatch, uint64_t room, uint64_t maxSteps);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_RESIDENTS_H
