//===- Logit.cpp - The mask and the scale of attention --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Attention/Logit.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// No size times this slope takes a number from `kLargestCorner` to twice that.
constexpr int64_t kSteepest = 1024, kLargestCorner = int64_t(1) << 60;

static unsigned getWidth(Value integer) {
  return integer.getType().isIndex()
             ? IndexType::kInternalStorageBitWidth
             : integer.getType().getIntOrFloatBitWidth();
}

namespace {
/// Finds the bounds that a condition on the query and the key stands for.
class BoundMatcher {
public:
  BoundMatcher(const Fusion &fusion, int query, int key, Mask &mask)
      : fusion(fusion), axes(getAxes({query, key})), mask(mask) {
    slopes[fusion.indices[query]] = {1, 0};
    slopes[fusion.indices[key]] = {0, 1};
  }

  bool match();

private:
  std::optional<Slopes> findSlopes(Value value) const;
  void addSlopes(Operation *op);
  bool addBound(arith::CmpIOp test, bool holds);

  const Fusion &fusion;
  Axes axes;
  Mask &mask;
  DenseMap<Value, Slopes> slopes;
  SetVector<Value> unwrapped;
};
} // namespace

std::optional<Slopes> BoundMatcher::findSlopes(Value value) const {
  if (!(fusion.getAxes(value) & axes))
    return Slopes{0, 0};
  auto found = slopes.find(value);
  return found == slopes.end() ? std::nullopt : std::optional(found->second);
}

/// Sums and narrowings may wrap round, as long as their result has not by the
/// time that it is widened or compared.
void BoundMatcher::addSlopes(Operation *op) {
  if (!isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp, arith::AddIOp,
           arith::SubIOp>(op) ||
      !op->getResult(0).getType().isIntOrIndex() ||
      getWidth(op->getResult(0)) > 64)
    return;
  Slopes sum = {0, 0};
  for (OpOperand &use : op->getOpOperands()) {
    std::optional<Slopes> own = findSlopes(use.get());
    if (!own)
      return;
    int sign = isa<arith::SubIOp>(op) && use.getOperandNumber() == 1 ? -1 : 1;
    sum = {sum[0] + sign * (*own)[0], sum[1] + sign * (*own)[1]};
  }
  if (std::abs(sum[0]) + std::abs(sum[1]) > kSteepest)
    return;
  slopes[op->getResult(0)] = sum;
  if (getWidth(op->getResult(0)) > getWidth(op->getOperand(0)))
    unwrapped.insert(op->getOperand(0));
}

bool BoundMatcher::addBound(arith::CmpIOp test, bool holds) {
  using Predicate = arith::CmpIPredicate;
  if (test.getPredicate() < Predicate::slt)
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
  int64_t sign = (*left)[1] - (*right)[1], slope = (*left)[0] - (*right)[0];
  if (std::abs(sign) != 1 || (slope != -sign && slope != 0))
    return false;
  mask.bounds.push_back({lhs, rhs, int(sign), number & 1 ? 0 : -1, slope != 0});
  unwrapped.insert_range(test.getOperands());
  return true;
}

bool BoundMatcher::match() {
  SetVector<Value> slice = fusion.getSlice(mask.condition);
  for (Operation &op : *fusion.body)
    if (op.getNumResults() == 1 && slice.contains(op.getResult(0)))
      addSlopes(&op);
  // Each of these must have its truth, 0 or 1, for a key to be visible.
  SetVector<std::pair<Value, int>> parts;
  parts.insert({mask.condition, mask.isVisibleIf});
  for (size_t next = 0; next < parts.size(); ++next) {
    auto [part, holds] = parts[next];
    Operation *op = part.getDefiningOp();
    if (holds ? isa_and_present<arith::AndIOp>(op)
              : isa_and_present<arith::OrIOp>(op)) {
      for (Value operand : op->getOperands())
        parts.insert({operand, holds});
    } else if (isa_and_present<arith::XOrIOp>(op) &&
               matchPattern(op->getOperand(1), m_One())) {
      parts.insert({op->getOperand(0), 1 - holds});
    } else if (auto test = dyn_cast_if_present<arith::CmpIOp>(op);
               !test || !addBound(test, holds)) {
      return false;
    }
  }
  for (Value value : unwrapped)
    if (Slopes own = slopes.lookup(value); own != Slopes{0, 0})
      mask.unwrapped.emplace_back(value, own);
  return true;
}

bool offload::matchBounds(const Fusion &fusion, int query, int key,
                          Mask &mask) {
  return BoundMatcher(fusion, query, key, mask).match();
}

namespace {
/// A value before its casts, and the roundings among those, the last first.
struct Rounded {
  explicit Rounded(Value value) : source(peelFloatCasts(value)) {
    for (; roundsToNearest(source.getDefiningOp());
         source = peelFloatCasts(source.getDefiningOp()->getOperand(0)))
      types.push_back(cast<FloatType>(source.getType()));
  }

  double apply(double number) const {
    APFloat rounded(number);
    bool isInexact = false;
    for (FloatType type : llvm::reverse(types))
      rounded.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                      &isInexact);
    rounded.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                    &isInexact);
    return rounded.convertToDouble();
  }

  Value source;
  SmallVector<FloatType> types;
};
} // namespace

/// Whether `value` changes along the keys only because K does.
bool Logit::variesOnlyByScore(Value value) const {
  const Reduction &sum = *attention.scores.reduction;
  return llvm::none_of(
      fusion.getSlice({value, sum.getInits().front()}), [&](Value source) {
        return isa<AxisOp, ReadOp>(source.getDefiningOp()) &&
               (fusion.getAxes(source) & getAxes(attention.key));
      });
}

/// The constant by which `op` multiplies its first operand, or else NaN.
static double findFactor(Operation *op) {
  // Adding a mask that hides nothing changes only the sign of a zero.
  if (isa_and_present<arith::AddFOp>(op) && findNumber(op->getOperand(1)) == 0)
    return 1;
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return NAN;
  double number = findNumber(op->getOperand(1)).value_or(NAN);
  return isa<arith::MulFOp>(op) ? number : 1 / number;
}

/// Whether `value` is about as small as a product of two inputs, or smaller.
bool Logit::isBoundedByScore(Value value) const {
  const Contraction &scores = attention.scores;
  while (value.getType().isF32() || value.getType().isBF16()) {
    if (value == scores.reduction->getResult())
      return findNumber(scores.reduction->getInits().front()) == 0 &&
             fusion.findInput(scores.sides[0]) &&
             fusion.findInput(scores.sides[1]);
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<arith::ExtFOp, arith::TruncFOp>(op) &&
        !(std::abs(findFactor(op)) <= 1))
      break;
    value = op->getOperand(0);
  }
  return false;
}

/// A hidden tile may be skipped if its weights are zero, and if all that a zero
/// would not hide is seen elsewhere. Only K and V under minus infinity may go
/// unread.
///
/// - Minus infinity that is selected needs nothing more.
/// - Minus infinity that is added leaves a NaN or plus infinity a NaN. Those
///   must come from K, or from a term that all queries share. The kernel must
///   then check that term.
/// - A finite number that is selected has no weight only far below a query's
///   largest logit, and V must be finite. The kernel must check both.
/// - A finite number that is added could also be outweighed by its score. So it
///   must be huge, and the largest elements of Q and K must rule that out.
void Logit::matchMask() {
  // A higher number would seldom pass the check.
  constexpr double kHiding = -9e3, kHuge = -1e30;
  Rounded logit(attention.logit);
  auto sum = logit.source.getDefiningOp<arith::AddFOp>();
  for (Value term : sum ? Tuple(sum.getOperands()) : Tuple{logit.source}) {
    Rounded own(term);
    auto choice = own.source.getDefiningOp<arith::SelectOp>();
    if (!choice)
      continue;
    auto findLogit = [&](Value value) {
      return logit.apply(own.apply(findNumber(value).value_or(NAN)));
    };
    Mask found = {logit.source};
    found.condition = choice.getCondition();
    found.isVisibleIf = findLogit(choice.getFalseValue()) < kHiding;
    Value kept = choice->getOperand(found.isVisibleIf ? 1 : 2),
          other = choice->getOperand(found.isVisibleIf ? 2 : 1);
    found.visible = sum ? sum->getOperand(term == sum.getLhs()) : kept;
    found.hidden = findLogit(other);
    if (!(found.hidden < kHiding) || (sum && findNumber(kept) != 0) ||
        !matchBounds(fusion, query, attention.key, found))
      continue;
    found.needsCheck = !std::isinf(found.hidden);
    double added = sum ? own.apply(findNumber(other).value_or(0)) : -INFINITY;
    if (!std::isinf(added)) {
      if (added > kHuge || !isBoundedByScore(found.visible)) {
        obstacle = "a logit could outweigh the finite number that it adds; add "
                   "minus infinity, or select the number";
        continue;
      }
      found.hidden = added / 2;
      found.largestScore = -added / 4;
      found.needsCheck = true;
    } else if (sum && !variesOnlyByScore(found.visible)) {
      auto inner = Rounded(found.visible).source.getDefiningOp<arith::AddFOp>();
      found.needsCheck = inner && llvm::any_of(llvm::seq(2), [&](int side) {
                           return variesOnlyByScore(inner.getOperand(side)) &&
                                  !(fusion.getAxes(inner.getOperand(1 - side)) &
                                    getAxes(query));
                         });
      if (!found.needsCheck) {
        obstacle = "it is added to a term that could be NaN there; select "
                   "minus infinity instead";
        continue;
      }
    }
    mask = std::move(found);
    return;
  }
}

/// Constant factors may join the one that makes logits exponents of 2. They
/// must keep the order of the logits and their infinities, and must not round
/// to 16 bits or overflow. A kernel of f32 rounds them as the source does.
void Logit::matchScale() {
  constexpr double kLeastScale = 1e-12;
  scaled = unscaled = attention.logit;
  if (mask && hidesByBounds() && mask->masked == attention.logit)
    scaled = unscaled = mask->visible;
  while (!attention.values.element.isF32()) {
    Operation *op = peelFloatCasts(unscaled).getDefiningOp();
    double factor = findFactor(op);
    if (!(factor <= 1 && factor * scale > kLeastScale) ||
        !op->getResult(0).getType().isF32() || !unscaled.getType().isF32())
      return;
    scale *= factor;
    unscaled = op->getOperand(0);
  }
}

Logit::Logit(const Fusion &fusion, const Attention &attention, int query)
    : fusion(fusion), attention(attention), query(query) {
  matchMask();
  matchScale();
}

Band::Band(Point &outer, const Mask &mask, int query, int key) : mask(&mask) {
  KernelBuilder &b = outer.b;
  Point corner(outer, getAxes({query, key}),
               Tuple(outer.place.size(), b.index(0)));
  auto get = [&](Value value) {
    return Expression(b, corner.get(value)).toIndex();
  };
  auto clamp = [](Expression value, Expression most) {
    return value.apply<arith::MinSIOp>(most).apply<arith::MaxSIOp>(most * -1);
  };
  Expression queries(b, b.getSize(outer.fusion.sizes[query])),
      keys(b, b.getSize(outer.fusion.sizes[key])), all = queries + keys;
  isExact = b.truth(true);
  for (auto [value, slopes] : mask.unwrapped) {
    Expression most = getWidth(value) == 64
                          ? all.of(kLargestCorner)
                          : all.of(llvm::maxIntN(getWidth(value))) -
                                queries * std::abs(slopes[0]) -
                                keys * std::abs(slopes[1]);
    isExact = isExact & (get(value) < most) & (get(value) > most * -1);
  }
  // A side that is clamped is a constant, and still beyond the other side.
  Expression far = all.of(2 * kLargestCorner);
  for (const Mask::Bound &bound : mask.bounds) {
    Expression rhs = clamp(get(bound.rhs), far),
               limit = rhs - clamp(get(bound.lhs), far) + bound.slack;
    limits.push_back(all.unless(isExact, clamp(limit, all)));
  }
}

std::pair<Expression, Expression> Band::findKeys(Point &outer,
                                                 Tiling scores) const {
  KernelBuilder &b = outer.b;
  Expression first(b, outer.place[scores.axes[0]]),
      keys(b, b.getSize(outer.fusion.sizes[scores.axes[1]])),
      start = first.of(0), end = keys;
  for (auto [bound, limit] : llvm::zip_equal(mask->bounds, limits)) {
    Expression own = bound.slides ? first : first.of(0);
    if (bound.sign < 0)
      start =
          start.apply<arith::MaxSIOp>(keys.apply<arith::MinSIOp>(own - limit));
    else
      end = end.apply<arith::MinSIOp>(own + limit +
                                      (bound.slides ? scores.sizes[0] : 1));
  }
  return {start, end};
}

Expression Band::cuts(Point &outer, Tiling scores) const {
  Expression first(outer.b, outer.place[scores.axes[1]]), isCut = !isExact;
  for (auto [bound, limit] : llvm::zip_equal(mask->bounds, limits)) {
    Expression distance =
        bound.slides ? first - outer.place[scores.axes[0]] : first;
    isCut =
        isCut |
        ((bound.sign > 0
              ? distance + (scores.sizes[1] - 1)
              : distance * -1 + bound.slides * (scores.sizes[0] - 1)) > limit);
  }
  return isCut;
}

SmallVector<std::pair<Mask::Bound, Expression>, 2>
Band::findEdges(Point &outer, Tiling scores, Expression row) const {
  Expression first(outer.b, outer.place[scores.axes[1]]);
  SmallVector<std::pair<Mask::Bound, Expression>, 2> edges;
  for (auto [bound, limit] : llvm::zip_equal(mask->bounds, limits)) {
    Expression distance =
                   bound.slides ? first - outer.place[scores.axes[0]] : first,
               own(outer.b, bound.slides ? row : outer.b.index(0));
    edges.emplace_back(bound, bound.sign > 0 ? limit - distance + own
                                             : own - (limit + distance));
  }
  return edges;
}
