//===- ScanPlan.h - Schedules for scans -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within blocks of lanes, each step doubles the distance that a lane reads
// from (Kogge-Stone). Across blocks, the upper half of each pair reads the last
// lane of the lower half (Sklansky). The block size is the cheapest one: a DPP
// row on AMD, the whole cluster on NVIDIA.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_SCANPLAN_H
#define LANEWISE_LIB_PLAN_SCANPLAN_H

#include "Plan/MovePlan.h"

namespace mlir::lane::plan {

struct ScanStep {
  /// The lane whose running value each lane combines with its own, or kFill.
  LaneMap sources;
  /// A lane at rank r reads rank `r - distance - (r & spread)`, where ranks
  /// count in the direction of the scan.
  unsigned distance = 0, spread = 0;
};

using ScanPlan = llvm::SmallVector<ScanStep>;

std::shared_ptr<const ScanPlan> planScan(const Target &target, Cluster cluster,
                                         bool reverse);

/// The map in which the lane at rank r reads rank `source(r)`, or takes the
/// fill if that is negative.
LaneMap mapRanks(unsigned waveSize, Cluster cluster, bool reverse,
                 llvm::function_ref<int(int)> source);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_SCANPLAN_H
