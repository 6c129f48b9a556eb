//===- Powers.cpp - Powers whose exponent is a constant -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Math/Powers.h"

#include "Support/Expression.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;
using namespace mlir::lane;

/// A product of this many factors in f32 is within the bound of `powf`.
constexpr int64_t kMostFactors = 16;

static Expression multiply(Expression factor, uint64_t count) {
  if (count <= 1)
    return count == 0 ? factor.of(1) : factor;
  Expression root = multiply(factor, count / 2), square = root * root;
  return count % 2 == 0 ? square : square * factor;
}

/// The reciprocal comes first, so each step lies between 1 and the result.
static Expression raise(Expression base, int64_t exponent) {
  return multiply(exponent < 0 ? base.of(1) / base : base,
                  llvm::AbsoluteValue(exponent));
}

/// Replaces `op` by `formula` of its base. One that `roundsOnce` is as good in
/// a narrow type as in f32.
static LogicalResult replace(Operation *op, PatternRewriter &rewriter,
                             bool roundsOnce,
                             function_ref<Expression(Expression)> formula) {
  if (isa<TensorType>(op->getResult(0).getType()))
    return failure();
  ImplicitLocOpBuilder b(op->getLoc(), rewriter);
  Expression base(b, op->getOperand(0));
  Type type = getElementTypeOrSelf(op->getOperand(0));
  bool widens = !roundsOnce && type.getIntOrFloatBitWidth() < 32;
  Expression result =
      formula(widens ? base.cast<arith::ExtFOp>(b.getF32Type()) : base);
  rewriter.replaceOp(
      op, Value(widens ? result.cast<arith::TruncFOp>(type) : result));
  return success();
}

static LogicalResult replaceByProduct(Operation *op, PatternRewriter &rewriter,
                                      int64_t exponent) {
  return replace(op, rewriter, exponent >= -1 && exponent <= 2,
                 [&](Expression base) { return raise(base, exponent); });
}

/// A fractional power takes -0.0 and minus infinity as positive, and a root
/// does not.
static Expression prepareRoot(Expression base, arith::FastMathFlags flags) {
  if (!bitEnumContainsAll(flags, arith::FastMathFlags::nsz))
    base = base + 0.0;
  if (bitEnumContainsAll(flags, arith::FastMathFlags::ninf))
    return base;
  return base.unless(base == -INFINITY, INFINITY);
}

static bool isWide(Operation *op) {
  return getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() > 32;
}

static LogicalResult simplifyPowF(math::PowFOp op, PatternRewriter &rewriter) {
  APFloat exponent(0.0);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&exponent)))
    return failure();
  llvm::APSInt whole(/*BitWidth=*/64, /*isUnsigned=*/false);
  bool isWhole = false;
  exponent.convertToInteger(whole, APFloat::rmTowardZero, &isWhole);
  // The vendors' libraries, which serve f64, have a tighter bound.
  if (isWhole && whole >= (isWide(op) ? -1 : -kMostFactors) &&
      whole <= (isWide(op) ? 3 : kMostFactors))
    return replaceByProduct(op, rewriter, whole.getExtValue());

  bool isInverse = exponent.isExactlyValue(-0.5),
       hasQuarter = exponent.isExactlyValue(0.75);
  if (!isInverse && !hasQuarter && !exponent.isExactlyValue(0.5))
    return failure();
  return replace(op, rewriter, /*roundsOnce=*/false, [&](Expression base) {
    base = prepareRoot(base, op.getFastmath());
    if (isInverse)
      return base.apply<math::RsqrtOp>();
    Expression root = base.apply<math::SqrtOp>();
    return hasQuarter ? root * root.apply<math::SqrtOp>() : root;
  });
}

static std::optional<int64_t> getExponent(Operation *op) {
  APInt exponent;
  return matchPattern(op->getOperand(1), m_ConstantInt(&exponent))
             ? exponent.trySExtValue()
             : std::nullopt;
}

/// In f64 it is always a product, which needs no device library.
static LogicalResult simplifyFPowI(math::FPowIOp op,
                                   PatternRewriter &rewriter) {
  std::optional<int64_t> exponent = getExponent(op);
  if (!exponent ||
      (!isWide(op) && llvm::AbsoluteValue(*exponent) > kMostFactors))
    return failure();
  return replaceByProduct(op, rewriter, *exponent);
}

static LogicalResult simplifyIPowI(math::IPowIOp op,
                                   PatternRewriter &rewriter) {
  std::optional<int64_t> exponent = getExponent(op);
  if (!exponent || *exponent < 0)
    return failure();
  return replace(op, rewriter, /*roundsOnce=*/true,
                 [&](Expression base) { return multiply(base, *exponent); });
}

/// The general expansion goes through a logarithm, even for a square.
static LogicalResult simplifyComplexPower(complex::PowiOp op,
                                          PatternRewriter &rewriter) {
  int64_t exponent = getExponent(op).value_or(0);
  if (exponent == 0 || llvm::AbsoluteValue(exponent) > kMostFactors)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value factor = op.getLhs();
  if (exponent < 0) {
    Type part = op.getType().getElementType();
    Value one = complex::ConstantOp::create(
        b, op.getType(),
        b.getArrayAttr({b.getFloatAttr(part, 1), b.getFloatAttr(part, 0)}));
    factor = complex::DivOp::create(b, one, factor);
  }
  Value product = factor;
  for (uint64_t count = 1; count < llvm::AbsoluteValue(exponent); ++count)
    product = complex::MulOp::create(b, product, factor);
  rewriter.replaceOp(op, product);
  return success();
}

void lane::populatePowerPatterns(RewritePatternSet &patterns) {
  constexpr unsigned kBeforeExpansions = 10;
  patterns.add(simplifyPowF, kBeforeExpansions);
  patterns.add(simplifyFPowI, kBeforeExpansions);
  patterns.add(simplifyIPowI, kBeforeExpansions);
  patterns.add(simplifyComplexPower, kBeforeExpansions);
}
