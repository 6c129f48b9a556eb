//===- CoarseMath.cpp - Cheap formulas for 16-bit results -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each formula has a relative error below 2^-13, so its result rounds to within
// one unit in the last place of an f16. The tests try all 16-bit inputs.

#include "Offload/Schedules/Chooser.h"

#include "Offload/Analysis/Softmax.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using llvm::numbers::ln2;
using llvm::numbers::log2e;

constexpr auto kRough = arith::FastMathFlags::afn;

/// The op of which `value` is 1 more.
template <typename OpT>
static OpT findIncremented(Value value) {
  if (auto sum = value.getDefiningOp<arith::AddFOp>())
    for (unsigned side : {0, 1})
      if (findNumber(sum.getOperand(side)) == 1 && sum.getType().isF32())
        return sum.getOperand(1 - side).getDefiningOp<OpT>();
  return {};
}

/// Whether the relative error of `use` is at most passed on to the result.
static bool keepsError(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<math::Log1pOp>(op))
    return use.get().getDefiningOp<math::ExpOp>() != nullptr;
  if (isa<arith::AddFOp>(op))
    return findIncremented<math::ExpOp>(op->getResult(0)) != nullptr;
  return isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp,
             math::AbsFOp, math::TanhOp>(op);
}

namespace {
class Formulas {
public:
  explicit Formulas(Operation *op) : b(op->getLoc(), op) {}

  /// What stands in for `op`, in f32. Null if there is nothing cheaper.
  Value replace(Operation *op, bool contracts);
  /// Nearly always the rounded quotient, but with no branch.
  Value divide(arith::DivFOp op);

  CodeBuilder b;

private:
  Expression widen(Value value) {
    return b.of(convertTo(b, value, b.getF32Type()));
  }
  Expression argumentOf(Operation *op);
  Expression exp2(Expression x) {
    return b.of(math::Exp2Op::create(b, x, kRough));
  }
  Expression log2(Expression x) {
    return b.of(math::Log2Op::create(b, x, kRough));
  }
  Expression invert(Expression x) {
    return b.of(arith::DivFOp::create(b, x.of(1), x, kRough));
  }
  /// 4 / (1 + 2^x), which is no subnormal while 2^x is finite.
  Expression fourSigmoids(Expression x) {
    return invert(exp2(x).fma(0.25, 0.25));
  }
  /// The hardware's logarithm has an absolute error, so near 1 a series serves.
  Expression logarithm(Expression far, Expression excess) {
    return far.unless(excess.abs() < 0x1p-5,
                      excess * excess.polynomial({1. / 3, -0.5, 1}));
  }
  Value replaceSum(arith::AddFOp op);
  Value replaceQuotient(arith::DivFOp op, bool contracts);
};
} // namespace

/// Null unless the divisor is a constant with a normal reciprocal.
static Value multiplyByInverse(CodeBuilder &b, arith::DivFOp op) {
  auto inverse = float(1 / findNumber(op.getRhs()).value_or(0));
  return op.getType().isF32() && std::isnormal(inverse)
             ? Value(b.of(op.getLhs()) * inverse)
             : nullptr;
}

Expression Formulas::argumentOf(Operation *op) {
  auto quotient = op->getOperand(0).getDefiningOp<arith::DivFOp>();
  Value product = quotient ? multiplyByInverse(b, quotient) : nullptr;
  return widen(product ? product : op->getOperand(0));
}

/// These sums cancel, so each has a formula as a whole.
Value Formulas::replaceSum(arith::AddFOp op) {
  if (auto tanh = findIncremented<math::TanhOp>(op))
    return fourSigmoids(argumentOf(tanh) * (-2 * log2e)) * 0.5;
  auto erf = findIncremented<math::ErfOp>(op);
  if (!erf)
    return {};
  // A minimax fit of log2(erfc(t)) / t, which keeps falling past its range.
  Expression x = argumentOf(erf), t = x.abs(),
             tail = exp2(
                 t * t.polynomial({-0.00201553952, 0.0247218299, -0.139902946,
                                   -0.924699938, -1.62653672}));
  return tail.unless(x > 0, x.of(2) - tail);
}

Value Formulas::replaceQuotient(arith::DivFOp op, bool contracts) {
  if (auto power = findIncremented<math::ExpOp>(op.getRhs()))
    return fourSigmoids(argumentOf(power) * log2e) * 0.25 * op.getLhs();
  return contracts ? multiplyByInverse(b, op) : nullptr;
}

Value Formulas::divide(arith::DivFOp op) {
  // The hardware's reciprocal neither takes nor gives a subnormal.
  Expression size = widen(op.getRhs()).abs(),
             scale = size.of(1)
                         .unless(size > 0x1p126, 0.25)
                         .unless(size < FLT_MIN, 0x1p24),
             x = widen(op.getLhs()) * scale, y = widen(op.getRhs()) * scale,
             inverse = invert(y), rough = x * inverse,
             better =
                 rough.fma(y.apply<arith::NegFOp>(), x).fma(inverse, rough);
  return rough.unless(better.abs() > 0, better);
}

Value Formulas::replace(Operation *op, bool contracts) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp sum) { return replaceSum(sum); })
      .Case([&](arith::DivFOp own) { return replaceQuotient(own, contracts); })
      .Case([&](math::ExpOp own) -> Value {
        if (bitEnumContainsAll(own.getFastmath(), kRough))
          return {};
        // The square keeps the subnormals that the hardware would flush.
        Expression root = exp2(argumentOf(op) * (log2e / 2));
        return root * root;
      })
      .Case([&](math::ExpM1Op) -> Value {
        Expression x = argumentOf(op);
        return (exp2(x * log2e) - 1)
            .unless(x.abs() < 0x1p-7, x * x.fma(0.5, 1));
      })
      .Case([&](math::TanhOp own) -> Value {
        if (bitEnumContainsAll(own.getFastmath(), kRough))
          return {};
        Expression x = argumentOf(op);
        return invert(exp2(x * (2 * log2e)) + 1)
            .fma(-2, 1)
            .unless(x.abs() < 0x1p-7, x);
      })
      .Case([&](math::SqrtOp own) -> Value {
        if (bitEnumContainsAll(own.getFastmath(), kRough))
          return {};
        Expression x = widen(own.getOperand()), isTiny = x.abs() < FLT_MIN,
                   root = b.of(math::SqrtOp::create(
                       b, x.unless(isTiny, x * 0x1p24), kRough));
        return root.unless(isTiny, root * 0x1p-12);
      })
      .Case([&](math::Log1pOp) -> Value {
        Expression x = widen(op->getOperand(0));
        return logarithm(log2(x + 1) * ln2, x);
      })
      .Case([&](math::LogOp) -> Value {
        Expression x = widen(op->getOperand(0)), isTiny = x < FLT_MIN;
        return logarithm(log2(x.unless(isTiny, x * 0x1p24))
                             .fma(ln2, x.of(0).unless(isTiny, -24 * ln2)),
                         x - 1);
      })
      .Default(Value());
}

/// The last op comes first, and each with whether it may be contracted.
static void replaceAll(Block &part,
                       ArrayRef<std::pair<Operation *, bool>> coarse) {
  for (auto [op, contracts] : coarse) {
    Formulas formulas(op);
    if (Value cheap =
            op->use_empty() ? nullptr : formulas.replace(op, contracts))
      op->getResult(0).replaceAllUsesWith(
          convertTo(formulas.b, cheap, op->getResult(0).getType()));
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(part)))
    if (isa<arith::ArithDialect, math::MathDialect>(op.getDialect()) &&
        op.use_empty())
      op.erase();
}

/// An exact division has a branch for each element, which keeps a map from the
/// speed of memory.
static void straightenQuotients(const Fusion &fusion) {
  if (!fusion.reductions.empty() || !fusion.isCoarse())
    return;
  // The ops that only arithmetic parts from a rounding.
  DenseSet<Operation *> rounded;
  SmallVector<arith::DivFOp> found;
  for (Operation &op : llvm::reverse(*fusion.body)) {
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op) &&
        op.getResult(0).getType().isF32() &&
        llvm::all_of(op.getUsers(), [&](Operation *user) {
          return isa<arith::TruncFOp>(user) || rounded.contains(user);
        }))
      rounded.insert(&op);
    if (auto quotient = dyn_cast<arith::DivFOp>(op);
        rounded.contains(&op) && quotient &&
        !bitEnumContainsAll(quotient.getFastmath(), kRough) &&
        !findNumber(quotient.getRhs()))
      found.push_back(quotient);
  }
  for (arith::DivFOp op : found) {
    op.replaceAllUsesWith(Formulas(op).divide(op));
    op.erase();
  }
}

void offload::coarsenMath(Block &part) {
  // The ops whose small errors a rounding hides, and whether it says
  // `contract`.
  llvm::MapVector<Operation *, bool> coarse;
  // The schedules must still recognize a softmax.
  Fusion fusion(part);
  DenseSet<Operation *> powers;
  for (const Reduction &sum : fusion.reductions)
    if (std::optional<CentredSum> centred = CentredSum::match(sum))
      powers.insert(centred->power);
  for (Operation &op : llvm::reverse(part)) {
    if (op.getNumResults() != 1 || op.use_empty() || powers.contains(&op))
      continue;
    Type type = op.getResult(0).getType();
    bool contracts = type.isF32();
    auto isHidden = [&](OpOperand &use) {
      if (auto rounding = dyn_cast<arith::TruncFOp>(use.getOwner())) {
        contracts &= saysContract(rounding);
        return isa<Float16Type, BFloat16Type>(rounding.getType());
      }
      contracts &= coarse.lookup(use.getOwner());
      return coarse.contains(use.getOwner()) && keepsError(use);
    };
    if (type.isF32() ? llvm::all_of(op.getUses(), isHidden)
                     : isa<Float16Type, BFloat16Type>(type))
      coarse[&op] = contracts;
  }
  replaceAll(part, coarse.getArrayRef());
  straightenQuotients(Fusion(part));
}

/// The largest magnitude of an integer that is a sum of indices and constants.
static double bound(const Fusion &fusion, Value value, unsigned depth = 0) {
  constexpr unsigned kDeepest = 6;
  if (std::optional<int64_t> number = getConstantIntValue(value))
    return std::abs(double(*number));
  if (int axis = fusion.findAxis(value); axis != kNoAxis)
    return double(fusion.sizes[axis].getConstant().value_or(INT64_MAX));
  Operation *op = value.getDefiningOp();
  if (depth == kDeepest ||
      !isa_and_present<arith::IndexCastOp, arith::AddIOp, arith::SubIOp>(op))
    return INFINITY;
  double sum = 0;
  for (Value operand : op->getOperands())
    sum += bound(fusion, operand, depth + 1);
  return sum;
}

void offload::coarsenLogits(const Fusion &fusion, Axes scores) {
  // A bias by distance converts an integer for each score, and 64 bits take
  // four times as long.
  for (auto cast : fusion.body->getOps<arith::SIToFPOp>())
    if (CodeBuilder b(cast.getLoc(), cast);
        cast.getIn().getType().isInteger(64) &&
        bound(fusion, cast.getIn()) <= INT32_MAX)
      cast.getInMutable().set(b.of(cast.getIn()).toI32());
  SmallVector<std::pair<Operation *, bool>> coarse;
  for (Operation &op : llvm::reverse(*fusion.body))
    if ((isa<math::TanhOp>(op) ||
         (isa<arith::DivFOp>(op) && findNumber(op.getOperand(1)))) &&
        op.getResult(0).getType().isF32() &&
        contains(fusion.getAxes(op.getResult(0)), scores))
      coarse.emplace_back(&op, true);
  replaceAll(*fusion.body, coarse);
}
