//===- Printers.h - The printer of each vendor ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_PRINTERS_H
#define LANEWISE_LIB_CONVERSION_PRINTERS_H

#include "Collectives/Printer.h"

namespace mlir::lane {

const Printer &getROCDLPrinter();
const Printer &getNVVMPrinter();
const Printer &getGPUPrinter();

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_PRINTERS_H
