//===- TensorOps.h - What the ops on tensors share --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_TENSOROPS_H
#define LANEWISE_LIB_DIALECT_TENSOROPS_H

#include "lanewise/Dialect/LaneOps.h"

namespace mlir::lane {

/// `op` may be null.
inline bool isTensorOp(Operation *op) {
  return isa_and_present<TensorScanOp, TensorSortOp, TensorTopKOp,
                         TensorScatterOp>(op);
}

/// That a dimension of one operand has the size of a dimension of another.
struct SizeRule {
  /// As in "dimension 0 of operand 1 must equal dimension 0 of operand 0".
  std::string describe() const;

  OpOperand *own;
  int64_t dimension;
  OpOperand *other;
  int64_t otherDimension;
  bool mayBeLess = false;
};

/// For such an op whose ranks are right.
SmallVector<SizeRule> listSizeRules(Operation *op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_TENSOROPS_H
