//===- Library.h - Links a program into a shared library --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PROGRAM_LIBRARY_H
#define LANEWISE_LIB_PROGRAM_LIBRARY_H

#include "Program/Program.h"

namespace mlir::lane {

/// Links `program` with the runtime.
llvm::Expected<std::string> linkSharedLibrary(Program &program);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PROGRAM_LIBRARY_H
