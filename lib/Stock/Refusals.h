//===- Refusals.h - The upstream ops that we do not take --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_STOCK_REFUSALS_H
#define LANEWISE_LIB_STOCK_REFUSALS_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Reports each op in `root` that cannot run there, and says what to use
/// instead. `target` is null for host code.
LogicalResult checkStockOps(Operation *root, const Target *target);

/// Reports the first op in `root` that is left after the conversion to LLVM.
LogicalResult checkConverted(Operation *root);

/// Whether `op` has a meaning only for the threads of a GPU.
bool runsOnlyInKernels(Operation *op);

/// Whether workgroups can be launched in clusters.
bool hasClusters(const Target &target);

} // namespace mlir::lane

#endif // LANEWISE_LIB_STOCK_REFUSALS_H
