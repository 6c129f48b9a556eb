//===- Match.cpp - Attention in a formula ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Attention/Match.h"

#include "Offload/Analysis/Softmax.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// The online softmax knows neither the maximum nor the sum when it takes a
/// weight. It works in f32, and rounds each weight once, to the type of the
/// values. So the source must compute just `exp(logit - max) / sum`, and each
/// step after the logit must be in f32 or in that type. It may round only the
/// weights, unless its exponential has just that type's precision anyway.
class SoftmaxMatcher {
public:
  SoftmaxMatcher(const Fusion &fusion, int axis, Type element)
      : fusion(fusion), axis(axis), element(element) {}

  /// The logit of which `weight` is the softmax. Null if it is none.
  Value match(Value weight);

  /// Whether the softmax also meets the condition on its types.
  bool hasTypes = true;
  bool isGuarded = false;

private:
  Value peel(Value value);
  Value findHidden(Value condition, bool holds) const;
  template <typename OpT>
  OpT find(Value value) {
    return value ? peel(value).getDefiningOp<OpT>() : nullptr;
  }

  const Fusion &fusion;
  int axis;
  Type element;
};
} // namespace

/// Looks through all casts, and notes any that the kernel cannot stand in for.
Value SoftmaxMatcher::peel(Value value) {
  for (;;) {
    value = peelFloatCasts(value);
    hasTypes &= value.getType().isF32() || value.getType() == element;
    auto rounding = value.getDefiningOp<arith::TruncFOp>();
    if (!rounding)
      return value;
    hasTypes &= roundsToNearest(rounding);
    value = rounding.getIn();
  }
}

/// Takes the negations off `condition`, each of which turns `holds` round.
static Value peelNegations(Value condition, bool &holds) {
  for (Operation *op; (op = condition.getDefiningOp()); holds = !holds) {
    auto test = dyn_cast<arith::CmpIOp>(op);
    if (test ? test.getPredicate() != arith::CmpIPredicate::eq ||
                   !test.getLhs().getType().isInteger(1) ||
                   !matchPattern(test.getRhs(), m_Zero())
             : !isa<arith::XOrIOp>(op) ||
                   !matchPattern(op->getOperand(1), m_One()))
      break;
    condition = op->getOperand(0);
  }
  return condition;
}

/// The value that is minus infinity for all keys just if `condition` equals
/// `holds`. Null if it says something else.
Value SoftmaxMatcher::findHidden(Value condition, bool holds) const {
  const Reduction *all =
      fusion.findReduction(peelNegations(condition, holds).getDefiningOp());
  if (!all || !all->term || all->kind != (holds ? Kind::AND : Kind::OR) ||
      !llvm::equal(all->loops, ArrayRef(axis)) ||
      !(holds ? matchPattern(all->getInits().front(), m_One())
              : matchPattern(all->getInits().front(), m_Zero())))
    return {};
  auto test = peelNegations(all->term, holds).getDefiningOp<arith::CmpFOp>();
  return test && findNumber(test.getRhs()) == -INFINITY &&
                 test.getPredicate() == (holds ? arith::CmpFPredicate::OEQ
                                               : arith::CmpFPredicate::UNE)
             ? peelFloatCasts(test.getLhs())
             : nullptr;
}

Value SoftmaxMatcher::match(Value weight) {
  if (auto guard = find<arith::SelectOp>(weight); guard && !isGuarded) {
    bool zeroesIf = findNumber(guard.getTrueValue()) == 0;
    isGuarded = zeroesIf || findNumber(guard.getFalseValue()) == 0;
    Value logit = isGuarded ? match(guard.getOperand(1 + zeroesIf)) : nullptr;
    return logit == findHidden(guard.getCondition(), zeroesIf) ? logit
                                                               : nullptr;
  }
  // A product takes the sum's reciprocal as its share.
  Value power, sum, share;
  if (auto quotient = find<arith::DivFOp>(weight))
    std::tie(power, sum, share) =
        std::tuple(quotient.getLhs(), quotient.getRhs(), quotient.getRhs());
  if (auto product = find<arith::MulFOp>(weight))
    for (unsigned side : {0, 1})
      if (auto inverse = find<arith::DivFOp>(product->getOperand(side));
          inverse && findNumber(inverse.getLhs()) == 1)
        std::tie(power, sum, share) =
            std::tuple(product->getOperand(1 - side), inverse.getRhs(),
                       product->getOperand(side));
  auto exponential = find<math::ExpOp>(power);
  const Reduction *total =
      exponential ? fusion.findReduction(peel(sum).getDefiningOp()) : nullptr;
  std::optional<Softmax> softmax =
      total ? Softmax::match(fusion, *total) : std::nullopt;
  if (!softmax || softmax->power != exponential ||
      !llvm::equal(total->loops, ArrayRef(axis)))
    return {};
  peel(total->term);
  peel(exponential.getOperand());
  if (exponential.getType() != element)
    hasTypes &= !softmax->rounds && !isRounded(sum) && !isRounded(share);
  return softmax->logit;
}

static SmallVector<const Reduction *> listReductions(const Fusion &fusion,
                                                     ValueRange values) {
  SmallVector<const Reduction *> found;
  for (Value value : fusion.getSlice(values))
    if (const Reduction *own = fusion.findReduction(value.getDefiningOp()))
      found.push_back(own);
  return found;
}

/// Weights of f32 may be rounded to the type of the values if the result is.
static void narrowValues(Contraction &values) {
  auto widening = values.sides[1].getDefiningOp<arith::ExtFOp>();
  if (!widening || !values.element || !values.element.isF32() ||
      !isa<Float16Type, BFloat16Type>(widening.getIn().getType()) ||
      !llvm::all_of(values.reduction->op->getUsers(), [&](Operation *user) {
        return roundsToNearest(user) &&
               user->getResult(0).getType() == widening.getIn().getType();
      }))
    return;
  values.sides[1] = widening.getIn();
  values.element = widening.getIn().getType();
}

llvm::Expected<Attention> Attention::match(const Fusion &fusion) {
  constexpr int64_t kLargestHead = 256;
  auto fail = [](StringRef why = "") {
    return llvm::createStringError(
        why.empty() ? "" : "this attention stores its scores, as " + why);
  };
  auto findOnly = [&](ValueRange values) -> std::optional<Contraction> {
    SmallVector<const Reduction *> found = listReductions(fusion, values);
    if (found.size() != 1 ||
        !listReductions(fusion, found[0]->getInits()).empty())
      return std::nullopt;
    return Contraction::match(fusion, *found[0]);
  };
  Tuple results, statistics;
  for (const Access &output : fusion.outputs)
    (contains(getAxes(output.axes), fusion.kept) ? results : statistics)
        .push_back(output.element);
  std::optional<Contraction> values = findOnly(results);
  if (!values || values->reduction->loops.size() != 1)
    return fail();
  int key = values->reduction->loops.front();
  if (listReductions(fusion, values->sides[0]).empty())
    values->swap();
  narrowValues(*values);
  SoftmaxMatcher softmax(fusion, key, values->element);
  Value logit = softmax.match(values->sides[0]);
  std::optional<Contraction> scores = logit ? findOnly(logit) : std::nullopt;
  if (!scores)
    return fail();
  if (scores->own[0] & getAxes(key))
    scores->swap();
  if (!(scores->own[1] & getAxes(key)) || !(scores->own[0] & values->own[0]) ||
      !listReductions(fusion,
                      {scores->sides[0], scores->sides[1], values->sides[1]})
           .empty() ||
      (fusion.getAxes(logit) & values->own[1]))
    return fail();
  // Each is stored by one workgroup, from what the weights are made of.
  SmallVector<const Reduction *> known =
      listReductions(fusion, values->sides[0]);
  for (const Access &output : fusion.outputs)
    if (llvm::is_contained(statistics, output.element) &&
        (!llvm::has_single_bit(values->own[1]) ||
         getAxes(output.axes) != (fusion.kept & ~values->own[1]) ||
         !llvm::all_of(listReductions(fusion, output.element),
                       [&](const Reduction *own) {
                         return own != scores->reduction &&
                                llvm::is_contained(known, own);
                       })))
      return fail();
  for (const Contraction &product : {*scores, *values})
    if (!isa_and_present<Float16Type, BFloat16Type, Float32Type>(
            product.element))
      return fail("its products are not of f16, bf16 or f32");
  if (!softmax.hasTypes)
    return fail("its softmax rounds more than its weights, or not to the "
                "nearest in the type of its values");
  auto isSmall = [&](Axes axes) {
    return fusion.getSize(axes).getConstant().value_or(INT64_MAX) <=
           kLargestHead;
  };
  if (scores->reduction->loops.size() != 1 ||
      !isSmall(getAxes(scores->reduction->loops)) || !isSmall(values->own[1]))
    return fail("its head sizes are not static and at most 256");
  return Attention{
      *scores, *values,           logit,     scores->reduction->loops[0],
      key,     softmax.isGuarded, statistics};
}
