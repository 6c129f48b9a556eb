//===- Attention.cpp - Attention in a formula -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Attention.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

template <typename OpT>
static OpT findOp(Value value) {
  return peelFloatCasts(value).getDefiningOp<OpT>();
}

static std::optional<double> findNumber(Value value) {
  APFloat number(0.0);
  if (!matchPattern(peelFloatCasts(value), m_ConstantFloat(&number)))
    return std::nullopt;
  bool isInexact = false;
  number.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  return number.convertToDouble();
}

/// Whether `value` is the least number of its type, or less, or a NaN.
static bool isLowest(Value value) {
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) &&
         (number.isNaN() ||
          (number.isNegative() && (number.isInfinity() || number.isLargest())));
}

/// The logit of which `weight` is the softmax along `axis`. Null if it is none.
static Value matchSoftmax(const Fusion &fusion, Value weight, int axis) {
  auto reduces = [&](Value total, Value term,
                     ArrayRef<AllReduceOperation> kinds) {
    const Reduction *found =
        fusion.findReduction(peelFloatCasts(total).getDefiningOp());
    bool isRight = found && found->combiner &&
                   llvm::is_contained(kinds, found->combiner->kind) &&
                   llvm::equal(found->loops, ArrayRef(axis)) &&
                   peelFloatCasts(found->term) == peelFloatCasts(term);
    return isRight ? found->getInits().front() : Value();
  };
  Value power, sum;
  if (auto quotient = findOp<arith::DivFOp>(weight))
    std::tie(power, sum) = std::pair(quotient.getLhs(), quotient.getRhs());
  if (auto product = findOp<arith::MulFOp>(weight))
    for (unsigned side : {0, 1})
      if (auto inverse = findOp<arith::DivFOp>(product->getOperand(side));
          inverse && findNumber(inverse.getLhs()) == 1)
        std::tie(power, sum) =
            std::pair(product->getOperand(1 - side), inverse.getRhs());
  auto exponential = power ? findOp<math::ExpOp>(power) : nullptr;
  auto shifted =
      exponential ? findOp<arith::SubFOp>(exponential.getOperand()) : nullptr;
  if (!shifted)
    return {};
  Value logit = shifted.getLhs(), largest = peelFloatCasts(shifted.getRhs());
  if (Operation *clamp = largest.getDefiningOp();
      isa_and_present<arith::MaximumFOp, arith::MaxNumFOp>(clamp) &&
      llvm::any_of(clamp->getOperands(), isLowest))
    largest = clamp->getOperand(isLowest(clamp->getOperand(0)));
  Value zero = reduces(sum, power, AllReduceOperation::ADD),
        lowest = reduces(
            largest, logit,
            {AllReduceOperation::MAXIMUMF, AllReduceOperation::MAXNUMF});
  return zero && findNumber(zero) == 0 && lowest && isLowest(lowest) ? logit
                                                                     : Value();
}

static SmallVector<const Reduction *> listReductions(const Fusion &fusion,
                                                     ValueRange values) {
  SmallVector<const Reduction *> found;
  for (Value value : fusion.getSlice(values))
    if (const Reduction *own = fusion.findReduction(value.getDefiningOp()))
      found.push_back(own);
  return found;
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
  std::optional<Contraction> values = findOnly(llvm::map_to_vector(
      fusion.outputs, [](const Access &output) { return output.element; }));
  if (!values || values->reduction->loops.size() != 1)
    return fail();
  int key = values->reduction->loops.front();
  if (listReductions(fusion, values->sides[0]).empty())
    values->swap();
  Value logit = matchSoftmax(fusion, values->sides[0], key);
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
  for (const Contraction &product : {*scores, *values})
    if (!isa_and_present<Float16Type, BFloat16Type, Float32Type>(
            product.element))
      return fail("its products are not of f16, bf16 or f32");
  auto isSmall = [&](Axes axes) {
    return fusion.getSize(axes).getConstant().value_or(INT64_MAX) <=
           kLargestHead;
  };
  if (scores->reduction->loops.size() != 1 ||
      !isSmall(getAxes(scores->reduction->loops)) || !isSmall(values->own[1]))
    return fail("its head sizes are not static and at most 256");
  return Attention{*scores, *values, logit, scores->reduction->loops[0], key};
}

namespace {
/// How much an integer grows with the query, and with the key.
using Slopes = std::array<int64_t, 2>;

class LogitMatcher {
public:
  LogitMatcher(const Fusion &fusion, const Attention &attention, int query,
               Logit &logit)
      : fusion(fusion), attention(attention), axes{query, attention.key},
        logit(logit) {}

  /// Gives the logit's value where it is visible.
  Value matchMask(Value value);
  std::optional<double> matchScale(Value value) const;

private:
  std::optional<Slopes> findSlopes(Value value) const;
  bool addBounds(Value condition, bool holds);

  const Fusion &fusion;
  const Attention &attention;
  std::array<int, 2> axes;
  Logit &logit;
};
} // namespace

std::optional<Slopes> LogitMatcher::findSlopes(Value value) const {
  if (!(fusion.getAxes(value) & getAxes(axes)))
    return Slopes{0, 0};
  for (unsigned number : {0, 1})
    if (value == fusion.indices[axes[number]])
      return Slopes{number == 0, number == 1};
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::IndexCastOp, arith::ExtSIOp, arith::AddIOp,
                       arith::SubIOp>(op) ||
      (!value.getType().isIndex() &&
       value.getType().getIntOrFloatBitWidth() < 32))
    return std::nullopt;
  Slopes sum = {0, 0};
  for (OpOperand &use : op->getOpOperands()) {
    std::optional<Slopes> own = findSlopes(use.get());
    if (!own)
      return std::nullopt;
    int sign = isa<arith::SubIOp>(op) && use.getOperandNumber() == 1 ? -1 : 1;
    sum = {sum[0] + sign * (*own)[0], sum[1] + sign * (*own)[1]};
  }
  return sum;
}

/// Whether `condition` equals `holds` just within some bounds, which it adds.
bool LogitMatcher::addBounds(Value condition, bool holds) {
  using Predicate = arith::CmpIPredicate;
  Operation *op = condition.getDefiningOp();
  if (holds ? isa_and_present<arith::AndIOp>(op)
            : isa_and_present<arith::OrIOp>(op))
    return addBounds(op->getOperand(0), holds) &&
           addBounds(op->getOperand(1), holds);
  if (isa_and_present<arith::XOrIOp>(op) &&
      matchPattern(op->getOperand(1), m_One()))
    return addBounds(op->getOperand(0), !holds);
  auto test = dyn_cast_if_present<arith::CmpIOp>(op);
  if (!test || test.getPredicate() < Predicate::slt)
    return false;
  Value lhs = test.getLhs(), rhs = test.getRhs();
  std::optional<Slopes> left = findSlopes(lhs), right = findSlopes(rhs);
  // Signed and unsigned predicates both run as <, <=, >, >=.
  unsigned number =
      unsigned(holds ? test.getPredicate()
                     : arith::invertPredicate(test.getPredicate())) -
      unsigned(Predicate::slt);
  auto isIndex = [&](Value value) {
    return llvm::is_contained(fusion.indices, value);
  };
  if (!left || !right || (number >= 4 && !(isIndex(lhs) && isIndex(rhs))))
    return false;
  if (number & 2) {
    std::swap(lhs, rhs);
    std::swap(left, right);
  }
  int64_t sign = (*left)[1] - (*right)[1];
  if (std::abs(sign) != 1 || (*left)[0] - (*right)[0] != -sign)
    return false;
  logit.bounds.push_back({lhs, rhs, int(sign), number & 1 ? 0 : -1});
  return true;
}

Value LogitMatcher::matchMask(Value value) {
  // Below this, a hidden logit has no weight beside any that is visible.
  constexpr double kHiding = -1e30;
  Value visible;
  auto choice = findOp<arith::SelectOp>(value);
  if (auto sum = findOp<arith::AddFOp>(value))
    for (unsigned side : {0, 1})
      if (auto own = findOp<arith::SelectOp>(sum->getOperand(side)))
        std::tie(choice, visible) = std::pair(own, sum->getOperand(1 - side));
  if (!choice)
    return value;
  bool holds = findNumber(choice.getFalseValue()).value_or(0) < kHiding;
  Value kept = choice->getOperand(holds ? 1 : 2);
  double hidden = findNumber(choice->getOperand(holds ? 2 : 1)).value_or(0);
  bool isUsable = hidden < kHiding && (!visible || findNumber(kept) == 0) &&
                  addBounds(choice.getCondition(), holds) &&
                  (std::isinf(hidden) ||
                   (logit.bounds.size() == 1 && logit.bounds[0].sign == 1));
  if (!isUsable) {
    logit.bounds.clear();
    return value;
  }
  logit.condition = choice.getCondition();
  logit.isVisibleIf = holds;
  logit.hidesFinitely = !std::isinf(hidden);
  return visible ? visible : kept;
}

std::optional<double> LogitMatcher::matchScale(Value value) const {
  const Reduction &sum = *attention.scores.reduction;
  if (peelFloatCasts(value) == sum.getResult())
    return findNumber(sum.getInits().front()) == 0 ? std::optional(1.0)
                                                   : std::nullopt;
  Operation *op = peelFloatCasts(value).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return std::nullopt;
  double number = findNumber(op->getOperand(1)).value_or(0);
  std::optional<double> inner = matchScale(op->getOperand(0));
  if (!inner || !(number > 1e-6 && number < 1e6))
    return std::nullopt;
  return isa<arith::MulFOp>(op) ? *inner * number : *inner / number;
}

Logit::Logit(const Fusion &fusion, const Attention &attention, int query) {
  LogitMatcher matcher(fusion, attention, query, *this);
  Value visible = matcher.matchMask(attention.logit);
  if (!hidesFinitely)
    scale = matcher.matchScale(visible);
}
