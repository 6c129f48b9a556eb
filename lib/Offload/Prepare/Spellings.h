//===- Spellings.h - Undoes habits of front ends ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_PREPARE_SPELLINGS_H
#define LANEWISE_LIB_OFFLOAD_PREPARE_SPELLINGS_H

#include "Offload/Analysis/Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// Makes each gather that only broadcasts an op with an indexing map.
void findBroadcasts(func::FuncOp function, Sizes &sizes);

/// Makes each rounding of a constant a constant.
void roundConstants(func::FuncOp function);

/// Lets the products of widened 16-bit floats multiply those as they are. In
/// attention, that means applying the scales of the factors to their sums.
/// Gives whether it has moved any.
bool narrowProducts(func::FuncOp function);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_PREPARE_SPELLINGS_H
