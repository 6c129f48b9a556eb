//===- Cost.h - The cost model ----------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All costs are in issue slots: the time in which a wave issues one simple
// vector instruction. docs/contributing/planner.md gives the reasons for the
// numbers.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_COST_H
#define LANEWISE_LIB_PLAN_COST_H

namespace mlir::lane::plan {

struct Cost {
  /// Vector instructions: moves, selects and register copies.
  int issue = 0;
  /// Slots in which the wave must idle after a hazard.
  int waitStates = 0;
  /// Waiting for the LDS crossbar, or for NVIDIA's shuffle unit.
  int roundTrip = 0;
  /// Instructions that compute a per-lane index.
  int address = 0;

  int total() const { return issue + waitStates + roundTrip + address; }

  Cost &operator+=(const Cost &other) {
    issue += other.issue;
    waitStates += other.waitStates;
    roundTrip += other.roundTrip;
    address += other.address;
    return *this;
  }
};

constexpr int kHazardWaitStates = 2;
constexpr int kLdsRoundTrip = 8;
constexpr int kShflRoundTrip = 3;

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_COST_H
