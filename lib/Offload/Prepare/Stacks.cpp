//===- Stacks.cpp - Codes that are unpacked and stacked -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A program unpacks the codes of a byte or a word one at a time, and stacks the
// results. As a choice among its operands, that stack is plain arithmetic, and
// so can join the product that takes the codes.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Axes.h"
#include "Offload/Prepare/Steps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The tensor of integers that `part` follows from, element by element.
static Value findWords(Value part) {
  constexpr unsigned kDeepest = 8;
  for (unsigned depth = 0; depth < kDeepest && part.getDefiningOp(); ++depth) {
    Operation *op = part.getDefiningOp();
    auto map = dyn_cast<linalg::LinalgOp>(op);
    if (!isReshape(op) &&
        (!map || map.getNumDpsInputs() == 0 ||
         map.getNumReductionLoops() != 0 ||
         !map.getIndexingMapsArray().front().isIdentity() ||
         !getElementTypeOrSelf(op->getOperand(0)).isInteger()))
      break;
    part = op->getOperand(0);
  }
  return part;
}

Value offload::rewriteStackedCodes(CodeBuilder &b, tensor::ConcatOp op) {
  RankedTensorType type = op.getResultType();
  ValueRange parts = op.getInputs();
  unsigned axis = op.getDim();
  if (!type.hasStaticShape() || int64_t(parts.size()) > kMostFields ||
      !llvm::all_equal(parts.getTypes()) ||
      cast<ShapedType>(parts[0].getType()).getDimSize(axis) != 1 ||
      !llvm::all_equal(llvm::map_range(parts, findWords)) ||
      !getElementTypeOrSelf(findWords(parts[0])).isInteger())
    return {};
  AffineMap all = b.getMultiDimIdentityMap(type.getRank());
  SmallVector<AffineMap> maps(
      parts.size(),
      all.dropResult(axis).insertResult(b.getAffineConstantExpr(0), axis));
  maps.push_back(all);
  auto choose = [&](OpBuilder &, Location, ValueRange elements) {
    Expression field = b.of(linalg::IndexOp::create(b, axis)),
               chosen = b.of(elements[0]);
    for (size_t number : llvm::seq<size_t>(1, parts.size()))
      chosen = chosen.unless(field == number, elements[number]);
    linalg::YieldOp::create(b, Value(chosen));
  };
  Value blank = tensor::EmptyOp::create(b, type, ValueRange());
  return linalg::GenericOp::create(
             b, type, parts, blank, maps,
             SmallVector(type.getRank(), utils::IteratorType::parallel), choose)
      .getResult(0);
}
