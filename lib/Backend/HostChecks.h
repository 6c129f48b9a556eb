//===- HostChecks.h - Assertions in host code -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_HOSTCHECKS_H
#define LANEWISE_LIB_BACKEND_HOSTCHECKS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane {

/// Puts a `cf.assert` before each load, store, copy and integer division of
/// `host` that could fault, since host code runs in its caller's process.
LogicalResult insertHostChecks(ModuleOp host);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_HOSTCHECKS_H
