//===- WideSums.cpp - One precision for the sums of all schedules ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sum of floats of under 32 bits is kept in f32 and rounded once, and a
// product that is its term is not rounded. Tiles do both by nature, and rows do
// the first. For the other schedules, this spells it out in the program.
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Reductions.h"
#include "Offload/Fuse/Grouping.h"
#include "Offload/Fuse/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The op that adds or multiplies each term into the narrow float `init`, if
/// nothing sees the steps on the way.
static Operation *findNarrowSum(linalg::GenericOp op, OpOperand &init) {
  Value old = op.getMatchingBlockArgument(&init),
        next = op.getMatchingYieldValue(&init)->get();
  std::optional<Kind> kind = findKind(next.getDefiningOp());
  bool repeats = !op.getMatchingIndexingMap(&init).isPermutation();
  return repeats && kind && findTerm(next, old) && !isIdempotent(*kind) &&
                 old.hasOneUse() && next.hasOneUse() &&
                 widenFloat(old.getType()) != old.getType()
             ? next.getDefiningOp()
             : nullptr;
}

/// The product that `sum` adds, if it is of the same body.
static arith::MulFOp findProduct(Operation *sum) {
  for (Value operand : sum->getOperands())
    if (auto product = operand.getDefiningOp<arith::MulFOp>();
        product && isa<arith::AddFOp>(sum) &&
        product->getBlock() == sum->getBlock())
      return product;
  return {};
}

/// Memory or a tensor with the shape of `like`, whose elements are yet to come.
static Value createBlank(CodeBuilder &b, Value like, Type element,
                         Sizes &sizes) {
  SmallVector<OpFoldResult> shape = sizes.buildMixed(b, sizes.getShape(like));
  auto type = cast<ShapedType>(like.getType());
  if (isa<MemRefType>(type))
    return memref::AllocOp::create(b, shape, element);
  return b.createOrFold<tensor::CastOp>(
      type.clone(element), tensor::EmptyOp::create(b, shape, element));
}

/// A copy casts its elements.
static Value convert(CodeBuilder &b, Value from, Value to) {
  auto copy = linalg::CopyOp::create(b, from, to);
  return copy->getNumResults() == 0 ? to : copy.getResult(0);
}

static void widenBody(CodeBuilder &b, Operation *sum, Value old, Type wide) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(sum);
  auto widen = [&](Value value) { return convertTo(b, value, wide); };
  OpOperand &term = sum->getOpOperand(sum->getOperand(0) == old);
  if (arith::MulFOp product = findProduct(sum)) {
    Expression left = b.of(widen(product.getLhs()));
    term.set(left * widen(product.getRhs()));
  }
  term.set(widen(term.get()));
  old.setType(wide);
  sum->getResult(0).setType(wide);
}

static void widenSum(linalg::GenericOp op, OpOperand &init, Operation *sum,
                     Sizes &sizes) {
  CodeBuilder b(op.getLoc(), op);
  Value narrow = init.get();
  Type element = getElementTypeOrSelf(narrow), wide = widenFloat(element);
  widenBody(b, sum, op.getMatchingBlockArgument(&init), wide);
  init.set(convert(b, narrow, createBlank(b, narrow, wide, sizes)));
  b.setInsertionPointAfter(op);
  if (isa<MemRefType>(narrow.getType())) {
    convert(b, init.get(), narrow);
    return;
  }
  Value total = op.getTiedOpResult(&init);
  total.setType(init.get().getType());
  Value rounded = convert(b, total, createBlank(b, narrow, element, sizes));
  total.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
}

void offload::widenSums(func::FuncOp function, Sizes &sizes) {
  for (Operation *each : collectHostOps(function)) {
    auto op = dyn_cast<linalg::GenericOp>(each);
    if (!op)
      continue;
    for (OpOperand &init : op.getDpsInitsMutable()) {
      Operation *sum = findNarrowSum(op, init);
      if (!sum)
        continue;
      if (!startGroup(op, sizes).schedule->widensSums(findProduct(sum)))
        widenSum(op, init, sum, sizes);
    }
  }
}
