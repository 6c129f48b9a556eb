//===- Reductions.cpp - Steps that may come in any order ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Reductions.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

std::optional<Kind> offload::findKind(Operation *op) {
  std::optional<vector::CombiningKind> kind = linalg::getCombinerOpKind(op);
  return kind ? symbolizeAllReduceOperation(stringifyCombiningKind(*kind))
              : std::nullopt;
}

Value offload::findTerm(Value next, Value old) {
  Operation *op = next.getDefiningOp();
  if (!findKind(op) || !next.getType().isIntOrIndexOrFloat() ||
      !llvm::is_contained(op->getOperands(), old))
    return {};
  return op->getOperand(op->getOperand(0) == old);
}

std::optional<Kind> offload::findKind(Region &region) {
  Value next = region.front().back().getOperand(0);
  if (region.getNumArguments() != 2 ||
      findTerm(next, region.getArgument(0)) != region.getArgument(1))
    return std::nullopt;
  return findKind(next.getDefiningOp());
}

Value offload::combine(CodeBuilder &b, Kind kind, Value lhs, Value rhs,
                       arith::FastMathFlagsAttr flags) {
  return vector::makeArithReduction(
      b, b.getLoc(),
      vector::symbolizeCombiningKind(stringifyAllReduceOperation(kind))
          .value_or(vector::CombiningKind::ADD),
      lhs, rhs, flags);
}

Value offload::getIdentity(CodeBuilder &b, Kind kind, Type type) {
  Type element = getElementTypeOrSelf(type),
       stored = element.isIndex() ? b.getI64Type() : element;
  // Upstream knows the identity of an op, but takes plus zero for that of a
  // sum.
  Block scratch;
  CodeBuilder aside(b.getLoc(), b.getContext());
  aside.setInsertionPointToEnd(&scratch);
  scratch.addArguments({stored, stored}, {b.getLoc(), b.getLoc()});
  Value sample =
      combine(aside, kind, scratch.getArgument(0), scratch.getArgument(1));
  TypedAttr identity =
      sample.getDefiningOp<arith::AddFOp>()
          ? b.getFloatAttr(element, -0.0)
          : arith::getNeutralElement(sample.getDefiningOp()).value_or(nullptr);
  if (element.isIndex())
    identity = b.getIndexAttr(cast<IntegerAttr>(identity).getInt());
  if (auto vector = dyn_cast<VectorType>(type))
    identity = DenseElementsAttr::get(vector, Attribute(identity));
  return arith::ConstantOp::create(b, identity);
}
