//===- LineTables.h - Source lines for machine code -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_LINETABLES_H
#define LANEWISE_LIB_BACKEND_LINETABLES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::lane {

/// Turns the locations in `container`, which is in the LLVM dialect, into line
/// tables that change no instruction of the code. `isPtx` is for code that goes
/// to ptxas.
void addLineTables(ModuleOp container, bool isPtx);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_LINETABLES_H
