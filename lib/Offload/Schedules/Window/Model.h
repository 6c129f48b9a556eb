//===- Model.h - How long a kernel of windows takes -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_MODEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_MODEL_H

#include "Offload/Schedules/Window/Tiling.h"

namespace mlir::lane::offload {

/// These keep the straight code of a box within bounds.
constexpr int64_t kMostExtent = 32, kMostUnrolled = 128, kMostSteps = 8192;

/// Why `tiling` cannot serve, as a clause, or nothing.
std::string findFlaw(const Target &target, const WindowTiling &tiling);

/// The workgroups of `tiling` that the whole GPU runs at once.
int64_t countResident(const Target &target, const WindowTiling &tiling);
/// The workgroups that a shared sum is best split among.
int64_t countParts(const Target &target, const WindowTiling &tiling);
/// The `lanes` that suit the rest of the plan.
int64_t chooseLanes(const Target &target, const WindowTiling &tiling);

struct RankedPlan {
  WindowPlan plan;
  double microseconds;
};
/// The fastest first. They have the `aligned` and the `bits` of `like`.
SmallVector<RankedPlan, 0> rankPlans(const Target &target, const Fusion &fusion,
                                     const WindowAxes &axes,
                                     const WindowPlan &like);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_MODEL_H
