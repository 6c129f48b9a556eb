//===- Softmax.cpp - Sums about a centre ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Softmax.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

std::optional<CentredSum> CentredSum::match(const Reduction &sum) {
  if (!sum.isSum())
    return std::nullopt;
  Value term = peelRoundings(sum.term), argument;
  auto power = term.getDefiningOp<math::ExpOp>();
  if (power)
    argument = power.getOperand();
  else if (auto product = term.getDefiningOp<arith::MulFOp>();
           product && product.getLhs() == product.getRhs())
    argument = product.getLhs();
  auto difference = argument
                        ? peelRoundings(argument).getDefiningOp<arith::SubFOp>()
                        : nullptr;
  if (!difference)
    return std::nullopt;
  return CentredSum{power, difference,
                    isRounded(sum.term) || isRounded(argument)};
}

/// Whether a maximum with `value` leaves all finite numbers of its type alone.
static bool isLowest(Value value, bool ignoresNaN) {
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) &&
         (number.isNaN() ? ignoresNaN
                         : number.isNegative() &&
                               (number.isInfinity() || number.isLargest()));
}

static bool isLargest(const Fusion &fusion, Value value, Value logit,
                      ArrayRef<int> loops) {
  // It is one of the logits, so a rounding to their own type changes nothing.
  auto peelExact = [&](Value own) {
    own = peelFloatCasts(own);
    while (own.getDefiningOp<arith::TruncFOp>() &&
           own.getType() == logit.getType())
      own = peelFloatCasts(own.getDefiningOp()->getOperand(0));
    return own;
  };
  value = peelExact(value);
  if (Operation *clamp = value.getDefiningOp();
      isa_and_present<arith::MaximumFOp, arith::MaxNumFOp>(clamp))
    for (unsigned side : {0, 1})
      if (isLowest(clamp->getOperand(side), isa<arith::MaxNumFOp>(clamp)))
        value = peelExact(clamp->getOperand(1 - side));
  const Reduction *most = fusion.findReduction(value.getDefiningOp());
  return most && most->term && ArrayRef(most->loops) == loops &&
         peelFloatCasts(most->term) == logit && isMax(most->kind) &&
         isLowest(most->getInits().front(), skipsNaN(most->kind));
}

std::optional<Softmax> Softmax::match(const Fusion &fusion,
                                      const Reduction &sum) {
  std::optional<CentredSum> centred = CentredSum::match(sum);
  if (!centred || !centred->power || findNumber(sum.getInits().front()) != 0)
    return std::nullopt;
  Value logit = peelFloatCasts(centred->difference.getLhs());
  if (!isLargest(fusion, centred->difference.getRhs(), logit, sum.loops))
    return std::nullopt;
  return Softmax{*centred, logit};
}
