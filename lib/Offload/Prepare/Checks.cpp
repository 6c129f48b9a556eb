//===- Checks.cpp - Assertions that sizes agree ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/TensorOps.h"
#include "Offload/Prepare/Steps.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static std::string describe(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? llvm::formatv("the op at line {0}", place.getLine()).str()
               : "a linalg op";
}

/// The verifier has done this for static sizes.
static void assertAgreement(linalg::LinalgOp op, Sizes &sizes) {
  if (!op.hasDynamicShape())
    return;
  CodeBuilder b(op.getLoc(), op);
  Shape loops = getLoopSizes(op, sizes);
  for (OpOperand &use : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&use);
    for (auto [dimension, expr] : llvm::enumerate(map.getResults())) {
      Size size = sizes.of(use.get(), dimension);
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && size == loops[loop.getPosition()])
        continue;
      Expression own = sizes.build(b, size), isRight = b.truth(true);
      if (loop) {
        isRight = own == sizes.build(b, loops[loop.getPosition()]);
      } else {
        Tuple firsts(loops.size(), b.index(0)), lasts;
        for (const Size &count : loops)
          lasts.push_back(sizes.build(b, count) - 1);
        for (const Tuple &corner : {firsts, lasts})
          isRight = isRight & (b.of(b.createOrFold<affine::AffineApplyOp>(
                                   map.getSubMap(dimension), corner)) < own);
        isRight = isRight | (sizes.build(b, multiply(loops)) == 0);
      }
      cf::AssertOp::create(
          b, isRight,
          llvm::formatv("dimension {0} of operand {1} of {2} must {3}",
                        dimension, use.getOperandNumber(), describe(op),
                        loop ? "have the size that its other operands give"
                             : "hold all the indices that the op reaches")
              .str());
    }
  }
}

static void assertSizeRules(Operation *op, Sizes &sizes) {
  CodeBuilder b(op->getLoc(), op);
  for (const SizeRule &rule : listSizeRules(op)) {
    Size own = sizes.of(rule.own->get(), rule.dimension),
         other = sizes.of(rule.other->get(), rule.otherDimension);
    if (own == other)
      continue;
    Expression lhs = sizes.build(b, own), rhs = sizes.build(b, other);
    cf::AssertOp::create(b, rule.mayBeLess ? lhs < rhs + 1 : lhs == rhs,
                         "in " + describe(op) + ", " + rule.describe());
  }
}

Shape offload::getLoopSizes(linalg::LinalgOp op, Sizes &sizes) {
  SmallVector<std::optional<Size>> loops(op.getNumLoops());
  for (OpOperand &use : op->getOpOperands())
    for (auto [dimension, expr] :
         llvm::enumerate(op.getMatchingIndexingMap(&use).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        std::optional<Size> &known = loops[loop.getPosition()];
        Size size = sizes.of(use.get(), dimension);
        // A number says the most, and then what the caller knows beforehand.
        auto rank = [&](const Size &some) {
          return some.getConstant() ? 0 : 2 - sizes.isOfArguments(some);
        };
        if (!known || rank(size) < rank(*known))
          known = size;
      }
  return llvm::map_to_vector<4>(
      loops, [](const std::optional<Size> &size) { return size.value_or(1); });
}

void offload::checkSizes(func::FuncOp function, Sizes &sizes) {
  for (Operation *op : collectHostOps(function)) {
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      assertAgreement(structured, sizes);
    else if (isTensorOp(op))
      assertSizeRules(op, sizes);
    else if (op->getNumResults() == 1 &&
             op->getResult(0).getType().isIntOrIndex())
      sizes.of(op->getResult(0));
  }

  // What holds for the arguments' shapes is asserted once, before any launch.
  struct Claim {
    cf::AssertOp op;
    arith::CmpIPredicate predicate;
    Size lhs, rhs;
  };
  SmallVector<Claim, 0> claims;
  Block &entry = function.front();
  for (auto op : llvm::make_early_inc_range(entry.getOps<cf::AssertOp>())) {
    auto test = op.getArg().getDefiningOp<arith::CmpIOp>();
    if (sizes.decide(op.getArg()) == true)
      op.erase();
    else if (test && test.getLhs().getType().isIntOrIndex() &&
             sizes.isOfArguments(sizes.of(test.getLhs())) &&
             sizes.isOfArguments(sizes.of(test.getRhs())))
      claims.push_back({op, test.getPredicate(), sizes.of(test.getLhs()),
                        sizes.of(test.getRhs())});
  }
  CodeBuilder b(function.getLoc(), &entry, entry.begin());
  std::set<std::tuple<arith::CmpIPredicate, Size, Size>> made;
  Operation *last = nullptr;
  for (auto [op, predicate, lhs, rhs] : claims) {
    lhs = sizes.update(lhs);
    rhs = sizes.update(rhs);
    bool isEquality = predicate == arith::CmpIPredicate::eq;
    if (last)
      b.setInsertionPointAfter(last);
    if ((!isEquality || lhs != rhs) &&
        made.insert({predicate, lhs, rhs}).second) {
      b.setLoc(op.getLoc());
      Value left = sizes.build(b, lhs), right = sizes.build(b, rhs);
      last = cf::AssertOp::create(
          b, arith::CmpIOp::create(b, predicate, left, right), op.getMsg());
    }
    if (isEquality)
      sizes.equate(lhs, rhs);
  }
  for (Claim &claim : claims)
    claim.op.erase();
  sizes.forget();
}
