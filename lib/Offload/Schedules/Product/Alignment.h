//===- Alignment.h - Copies operands into aligned rows ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H

#include "Offload/Schedules/Chooser.h"

namespace mlir::lane::offload {

/// Copies `input` into rows that start at lines of the cache, unless those of
/// the matrix of `axes` start at multiples of `bytes`. If it has no rows,
/// the new ones run along `depth`.
void alignOperand(Chooser &b, Access &input, Axes axes, int depth,
                  unsigned bytes);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H
