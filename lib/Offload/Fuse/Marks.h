//===- Marks.h - The fusions that the user has chosen -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_FUSE_MARKS_H
#define LANEWISE_LIB_OFFLOAD_FUSE_MARKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// The ops of a function that have equal values for this share a kernel, which
/// no others join.
constexpr StringLiteral kFusionAttrName = "lane.fusion";

/// Whether `op` does more than to fill a tensor or to move its elements. A
/// schedule travels on the ops that compute them.
bool computesElements(Operation *op);

/// Upstream's patterns drop the attributes of an op, but give its location to
/// all that they make of it.
void moveMarksToLocations(func::FuncOp function);
/// Null if `op` has none. Each inlined copy of a mark differs from the others.
Attribute findMark(Operation *op);
inline bool mayShareKernel(Operation *lhs, Operation *rhs) {
  return findMark(lhs) == findMark(rhs);
}

/// Once all fusions are formed: that each mark is on just one.
LogicalResult checkMarks(func::FuncOp function);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_FUSE_MARKS_H
