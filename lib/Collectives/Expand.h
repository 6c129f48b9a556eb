//===- Expand.h - Replaces lane ops by instructions -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_EXPAND_H
#define LANEWISE_LIB_COLLECTIVES_EXPAND_H

#include "Collectives/Printer.h"
#include "Collectives/Trace.h"

namespace mlir::lane {

/// The last stage of `lowerKernel`, with the same arguments.
LogicalResult expandOps(const Kernel &kernel, const Printer &printer,
                        std::vector<Trace> *traces);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_EXPAND_H
