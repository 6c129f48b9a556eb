//===- ReducePlan.h - Schedules for reductions ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A reduction over 2^k lanes takes k steps; each combines lanes that differ in
// one bit. Two things make it cheaper than k exchanges for each value:
//
// - Halving. With two values, the lanes on one side of the bit keep the first
//   and those on the other side the second, so one exchange serves both.
// - Funnelling. If one lane of each cluster ends with the result, most lanes
//   are dead at each step, and cheaper instructions fit. A broadcast follows.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_REDUCEPLAN_H
#define LANEWISE_LIB_PLAN_REDUCEPLAN_H

#include "Plan/MovePlan.h"

namespace mlir::lane::plan {

/// The order in which lane bits are combined, which fixes how floats associate.
enum class BitOrder : uint8_t {
  Ascending,
  /// The bits that have a swap instruction first, while many values are live.
  SwapsFirst,
  /// Whichever is cheaper, for operators that associate exactly.
  Any,
};

/// The lane bits of `cluster` in `order`, which is not `Any`.
llvm::SmallVector<unsigned> getBitOrder(const Target &target, Cluster cluster,
                                        BitOrder order);

struct ReduceRequest {
  Cluster cluster;
  BitOrder order = BitOrder::Ascending;
  /// If not, lower lanes stay on the left, and nothing is halved.
  bool commutes = true;
  /// Whether a DPP move folds into the operator.
  bool folds = false;
  /// The 32-bit words in each value.
  unsigned words = 1;
  /// For each value, the lanes that use its result.
  llvm::SmallVector<LaneSet> users;
};

struct ReduceStep {
  unsigned bit;
  /// Brings each live lane the value of its partner, unless `swaps`.
  MoveRequest move;
  bool swaps = false;
  /// Whether registers 2j and 2j + 1 merge into register j. An odd last one
  /// just exchanges.
  bool halves = false;
  /// When halving, the lanes that keep the second of a pair. Otherwise the
  /// lanes whose partner is the lower lane.
  LaneSet upper = 0;
};

/// A move that takes results from the lanes that hold them to their users.
struct Delivery {
  unsigned source;
  MoveRequest move;
  /// The values whose users find their result in the moved register.
  llvm::SmallVector<unsigned> values;
};

struct ReducePlan {
  llvm::SmallVector<ReduceStep> steps;
  llvm::SmallVector<Delivery> deliveries;
  int cost = 0;
};

std::shared_ptr<const ReducePlan> planReduce(const Target &target,
                                             const ReduceRequest &request);

/// Whether one instruction exchanges two registers across lane bit `bit`.
bool hasSwap(const Target &target, unsigned bit);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_REDUCEPLAN_H
