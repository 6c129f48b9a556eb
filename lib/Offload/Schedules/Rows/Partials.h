//===- Partials.h - Sums that are split among workgroups --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_PARTIALS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_PARTIALS_H

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// Totals that still lack each other, for each of a fusion's reductions. They
/// have one more axis than the fusion, which counts the parts.
struct Partials {
  /// The fusion's two extras are the number of parts, and the most elements
  /// that any one reduction can need.
  Partials(KernelBuilder &b, const Fusion &fusion, Type element = {});

  Value parts;
  int axis;
  SmallVector<Access, 0> totals;
};

/// Combines `partials` in order, and computes the results from them.
void launchMerge(KernelBuilder &b, const Fusion &fusion,
                 const Partials &partials);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_PARTIALS_H
