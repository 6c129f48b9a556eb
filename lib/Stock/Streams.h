//===- Streams.h - The gpu ops that host code puts on a stream --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_STOCK_STREAMS_H
#define LANEWISE_LIB_STOCK_STREAMS_H

#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Puts each `gpu` op of the host code in `root` on one stream, and splits the
/// copies and fills that no single call of the runtime can do. Upstream's
/// conversions take the result, also after canonicalization.
LogicalResult legalizeStreamOps(Operation *root);

} // namespace mlir::lane

#endif // LANEWISE_LIB_STOCK_STREAMS_H
