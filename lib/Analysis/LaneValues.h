//===- LaneValues.h - Values that follow from the lane id -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_ANALYSIS_LANEVALUES_H
#define LANEWISE_LIB_ANALYSIS_LANEVALUES_H

#include "Plan/LaneMap.h"
#include "Support/Kernel.h"

namespace mlir::lane {

/// What the integer `value` is in each lane of every subgroup, where arithmetic
/// on constants, the lane id and the thread ids of a known block settles that.
SmallVector<std::optional<int64_t>> evaluatePerLane(const Kernel &kernel,
                                                    Value value);

/// The lanes in which the `i1` `condition` may be `outcome`.
plan::LaneSet findLanesWhere(const Kernel &kernel, Value condition,
                             bool outcome);

/// The lanes in which `value` may have an effect. Never empty.
plan::LaneSet findUsers(const Kernel &kernel, Value value);

} // namespace mlir::lane

#endif // LANEWISE_LIB_ANALYSIS_LANEVALUES_H
