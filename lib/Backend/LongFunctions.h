//===- LongFunctions.h - Host functions of whole models ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_LONGFUNCTIONS_H
#define LANEWISE_LIB_BACKEND_LONGFUNCTIONS_H

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::lane {

/// LLVM's time grows with the square of a function's calls and arguments, and a
/// function with thousands spends its own time in the driver. So this marks
/// each such function `optnone`, and leaves it what LLVM's quick instruction
/// selector can take. It tells whether there was any.
bool simplifyLongFunctions(llvm::Module &module);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_LONGFUNCTIONS_H
