//===- Orderings.h - The order that atomics ask for -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_STOCK_ORDERINGS_H
#define LANEWISE_LIB_STOCK_ORDERINGS_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// Makes the atomics and fences of `kernel` order memory as they say, in the
/// back end of its vendor. Running this twice changes nothing more.
LogicalResult orderAtomics(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_STOCK_ORDERINGS_H
