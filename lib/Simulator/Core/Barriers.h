//===- Barriers.h - The barriers of workgroups and clusters -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SIMULATOR_CORE_BARRIERS_H
#define LANEWISE_LIB_SIMULATOR_CORE_BARRIERS_H

#include "Simulator/Core/Workgroup.h"

namespace mlir::lane::sim {

/// One use of a barrier, from its first arrival until all have passed it.
struct BarrierRound {
  /// The threads that it waits for, or 0 for all that have not ended.
  Word expected;
  /// Whether every subgroup must come, and by the same instruction.
  bool isUniform;
  const Wave *first;
  const llvm::Instruction *where;
  llvm::ArrayRef<Wave *> waves;
  /// Where each of `waves` keeps the round that it has arrived at.
  std::shared_ptr<BarrierRound> Wave::*ticket;
  std::string name;

  Word arrived = 0;
  /// For a reduction: the lanes that came, and those whose predicate holds.
  unsigned voters = 0, votes = 0;
  Knowledge known;
  bool isComplete = false;
};

/// Arrives at barrier `id` of the workgroup. With no `threads`, it is one of
/// the whole workgroup.
void arriveInWorkgroup(Wave &wave, Word id, std::optional<Word> threads,
                       bool isAligned);
void arriveInCluster(Wave &wave, bool isRelaxed);

/// Gives up `ticket` and returns its round, or else blocks and returns null.
std::shared_ptr<BarrierRound>
waitAtBarrier(Wave &wave, std::shared_ptr<BarrierRound> &ticket);

} // namespace mlir::lane::sim

#endif // LANEWISE_LIB_SIMULATOR_CORE_BARRIERS_H
