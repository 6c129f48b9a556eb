//===- SmallFloats.cpp - Arithmetic on narrow floats, in f32 --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Math/SmallFloats.h"
#include "Math/Expression.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;

constexpr int kF32Mantissa = 23, kF32Bias = 127;

namespace {
struct Widen : OpTraitRewritePattern<OpTrait::Elementwise> {
  Widen(MLIRContext *context, bool (*isNarrow)(Operation *, FloatType))
      : OpTraitRewritePattern(context), isNarrow(isNarrow) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto needsWidening = [&](Value value) {
      auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
      return type && isNarrow(op, type);
    };
    if (op->getNumResults() != 1 ||
        (llvm::none_of(op->getOperands(), needsWidening) &&
         !needsWidening(op->getResult(0))))
      return failure();
    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands)
      if (needsWidening(operand))
        operand = Expression(b, operand).cast<ExtFOp>(b.getF32Type());
    Value old = op->getResult(0), result = b.clone(*op)->getResult(0);
    result.getDefiningOp()->setOperands(operands);
    if (needsWidening(old)) {
      result.setType(withElement(old.getType(), b.getF32Type()));
      result = TruncFOp::create(b, old.getType(), result);
    }
    rewriter.replaceOp(op, result);
    return success();
  }

  bool (*isNarrow)(Operation *, FloatType);
};

/// A float of up to 8 bits with a sign. Upstream expands the unsigned one.
struct Format {
  static std::optional<Format> get(Type type) {
    auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
    if (!element || element.getWidth() > 8 ||
        !APFloat::semanticsHasSignedRepr(element.getFloatSemantics()))
      return std::nullopt;
    return Format(element);
  }

  explicit Format(FloatType type) : type(type), width(int(type.getWidth())) {
    const llvm::fltSemantics &semantics = type.getFloatSemantics();
    auto getBits = [](const APFloat &value) {
      return int(value.bitcastToAPInt().getZExtValue());
    };
    mantissa = int(type.getFPMantissaWidth()) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    sign = 1 << (width - 1);
    largest = getBits(APFloat::getLargest(semantics));
    hasInfinity = APFloat::semanticsHasInf(semantics);
    nan = APFloat::semanticsHasNaN(semantics)
              ? getBits(APFloat::getQNaN(semantics))
              : largest;
  }

  FloatType type;
  int width, mantissa, bias, sign, largest, nan;
  bool hasInfinity;
};
} // namespace

static LogicalResult expandExtension(ExtFOp op, PatternRewriter &rewriter) {
  std::optional<Format> format = Format::get(op.getIn().getType());
  if (!format)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression bits = Expression(b, op.getIn())
                        .cast<BitcastOp>(b.getIntegerType(format->width))
                        .cast<ExtUIOp>(b.getI32Type());
  Expression magnitude = bits & (format->sign - 1);
  Expression value =
      (magnitude << (kF32Mantissa - format->mantissa)).toFloat() *
      std::ldexp(1.0, kF32Bias - format->bias);
  value =
      value.unless(format->nan == format->sign ? bits == format->nan
                                               : magnitude > format->largest,
                   NAN);
  if (format->hasInfinity)
    value = value.unless(magnitude == format->largest + 1, INFINITY);
  value = (value.toBits() | ((bits & format->sign) << (32 - format->width)))
              .toFloat();
  Type result = getElementTypeOrSelf(op.getType());
  if (!result.isF32())
    value = result.getIntOrFloatBitWidth() < 32 ? value.cast<TruncFOp>(result)
                                                : value.cast<ExtFOp>(result);
  rewriter.replaceOp(op, Value(value));
  return success();
}

/// The bits of `x` as a float of `type`, rounded toward zero. A float with one
/// more in its bits is the next away from zero.
static Expression getBitsTowardZero(Expression x, Type type) {
  Expression nearest = x.cast<TruncFOp>(type);
  Expression bits = nearest.cast<BitcastOp>(
      IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()));
  Expression back = nearest.cast<ExtFOp>(getElementTypeOrSelf(Value(x))).abs();
  return bits.unless(back > x.abs(), bits - 1);
}

/// How far the magnitude of `x` is above that of the float with `bits`.
static Expression getExcess(Expression x, Expression bits, Type type) {
  Expression other = bits.cast<BitcastOp>(type)
                         .cast<ExtFOp>(getElementTypeOrSelf(Value(x)))
                         .abs();
  return x.abs() - other;
}

/// The back ends know only one rounding mode.
static LogicalResult expandRounding(TruncFOp op, PatternRewriter &rewriter) {
  std::optional<RoundingMode> mode = op.getRoundingmode();
  if (!mode)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type type = getElementTypeOrSelf(op.getType());
  Expression x(b, op.getIn()), result = x.cast<TruncFOp>(type);
  if (mode != RoundingMode::to_nearest_even) {
    Expression bits = getBitsTowardZero(x, type),
               excess = getExcess(x, bits, type);
    Expression isInexact = excess > 0, next = bits + 1;
    if (mode == RoundingMode::upward || mode == RoundingMode::downward)
      bits = bits.unless(
          isInexact & (mode == RoundingMode::upward ? x > 0 : x < 0), next);
    result = mode == RoundingMode::to_nearest_away
                 ? result.unless(excess + getExcess(x, next, type) == 0,
                                 next.cast<BitcastOp>(type))
                 : bits.cast<BitcastOp>(type);
  }
  rewriter.replaceOp(op, Value(result));
  return success();
}

/// From f64, the back ends can round only to f32 and f16. On the way through
/// f32, a last bit that records what was lost keeps two roundings as good as
/// one.
static LogicalResult roundThroughF32(TruncFOp op, PatternRewriter &rewriter) {
  Type type = getElementTypeOrSelf(op.getType());
  if (!getElementTypeOrSelf(op.getIn()).isF64() || type.isF32() ||
      type.isF16() || op.getRoundingmodeAttr())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression x(b, op.getIn()), bits = getBitsTowardZero(x, b.getF32Type());
  Expression isInexact = getExcess(x, bits, b.getF32Type()) > 0;
  rewriter.replaceOp(
      op,
      Value(bits.unless(isInexact, bits | 1).toFloat().cast<TruncFOp>(type)));
  return success();
}

/// Rounds to nearest, ties to even.
static LogicalResult expandTruncation(TruncFOp op, PatternRewriter &rewriter) {
  std::optional<Format> format = Format::get(op.getType());
  unsigned width = getElementTypeOrSelf(op.getIn()).getIntOrFloatBitWidth();
  if (!format || width > 32 || op.getRoundingmodeAttr())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression x(b, op.getIn());
  if (width < 32)
    x = x.cast<ExtFOp>(b.getF32Type());
  int dropped = kF32Mantissa - format->mantissa;
  Expression magnitude = x.abs(), bits = magnitude.toBits();
  Expression normal =
      ((bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >>
       dropped) -
      ((kF32Bias - format->bias) << format->mantissa);
  // Adding a number whose last bit is worth the least subnormal does the
  // rounding.
  Expression anchor = x.of(std::ldexp(1.0, 1 - format->bias + dropped));
  Expression code =
      normal.unless(magnitude < std::ldexp(1.0, 1 - format->bias),
                    (magnitude + anchor).toBits() - anchor.toBits());
  code = code.unless(code > format->largest,
                     format->hasInfinity ? format->largest + 1 : format->nan)
             .unless(x != x, format->nan);
  Expression sign = (x.toBits() >> (32 - format->width)) & format->sign;
  if (format->nan == format->sign)
    sign = sign.unless(code == 0, 0);
  rewriter.replaceOp(op,
                     Value((code | sign)
                               .cast<TruncIOp>(b.getIntegerType(format->width))
                               .cast<BitcastOp>(format->type)));
  return success();
}

void lane::populateWideningPattern(RewritePatternSet &patterns,
                                   bool (*isNarrow)(Operation *, FloatType)) {
  patterns.add<Widen>(patterns.getContext(), isNarrow);
}

void lane::populateSmallFloatPatterns(RewritePatternSet &patterns) {
  patterns.add(expandExtension);
  patterns.add(expandRounding);
  patterns.add(roundThroughF32);
  patterns.add(expandTruncation);
  populateWideningPattern(patterns, [](Operation *op, FloatType type) {
    return type.getWidth() <= 8 && isa<ArithDialect>(op->getDialect()) &&
           !isa<ExtFOp, TruncFOp, ScalingExtFOp, ScalingTruncFOp, BitcastOp,
                SelectOp>(op);
  });
}
