//===- TileOps.h - What the verifiers of tiles share ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_TILEOPS_H
#define LANEWISE_LIB_DIALECT_TILEOPS_H

#include "lanewise/Dialect/LaneOps.h"

namespace mlir::lane {

/// Whether the shapes could be the same, once every size is known.
bool agree(ArrayRef<int64_t> first, ArrayRef<int64_t> second);
LogicalResult verifySizes(Operation *op, ValueRange sizes,
                          ArrayRef<int64_t> shape);
LogicalResult verifyIndices(Operation *op, Value descriptor,
                            ValueRange indices);
/// The terminator of `region`, if it is a `lane.yield`.
YieldOp findYield(Region &region);
/// For a region that each thread runs on its own.
LogicalResult verifyIsPerThread(Operation *op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_TILEOPS_H
