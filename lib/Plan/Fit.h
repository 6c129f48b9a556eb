//===- Fit.h - Fits one instruction to a lane map ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_FIT_H
#define LANEWISE_LIB_PLAN_FIT_H

#include "Plan/MovePlan.h"

#include <optional>

namespace mlir::lane::plan {

/// Chooses masks and selectors with which `control` leaves `wanted`, given what
/// its operands hold. The caller names the registers and, for an indexed
/// instruction, calls `resolveIndex`.
std::optional<Step> fit(const Control &control, const LaneMap &wanted,
                        const LaneMap &source, const LaneMap &old,
                        const MoveRequest &request);

/// Finds the arithmetic for an indexed step, which also settles what its free
/// lanes read.
void resolveIndex(Step &step);

/// The smallest set of whole rows and banks that holds `lanes`.
LaneSet getEnclosingMask(LaneSet lanes);

/// Appends the selects that bring each lane what is wanted of it from some
/// register of `plan`. Returns false if some lane is in none.
bool completeWithSelects(MovePlan &plan, const MoveRequest &request);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_FIT_H
