//===- HostOps.h - Host ops, as calls of the runtime ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_HOSTOPS_H
#define LANEWISE_LIB_CONVERSION_HOSTOPS_H

#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Lowers the ops of LaneHostOps.td. The functions that they call are declared
/// within `scope`.
LogicalResult convertHostOps(Operation *root, Operation *scope);

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_HOSTOPS_H
