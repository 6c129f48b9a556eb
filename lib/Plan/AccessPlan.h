//===- AccessPlan.h - Between registers and workgroup memory ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_ACCESSPLAN_H
#define LANEWISE_LIB_PLAN_ACCESSPLAN_H

#include "Plan/Panels.h"
#include "lanewise/Target/Target.h"

namespace mlir::lane::plan {

/// How a subgroup reads or writes its registers of a tile. Access `i` moves the
/// registers from `i * elements` on. A lane addresses the place of the first of
/// them, plus its subgroup's part, plus what the bits of its number add.
struct AccessPlan {
  enum class Kind : uint8_t {
    /// Each lane addresses its own elements.
    Plain,
    /// Lanes address lines, and the instruction deals their elements out.
    Matrix,
    /// The same, but a lane's neighbouring registers come from several lines.
    Transposing,
  };

  Place locate(unsigned lane) const;

  Kind kind;
  unsigned elements;
  llvm::SmallVector<Place, 6> laneBits;
};

/// The widest instruction of the chip that fits both layouts.
AccessPlan planAccess(const Target &target, const TileLayout &registers,
                      const Panels &memory, bool writes);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_ACCESSPLAN_H
