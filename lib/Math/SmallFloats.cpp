//===- SmallFloats.cpp - Arithmetic on narrow floats, in f32 --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Math/SmallFloats.h"
#include "Support/Expression.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;

constexpr int kF32Mantissa = 23, kF32Bias = 127, kScaleNaN = 255;
constexpr double kLeastScale = 0x1p-127;

/// The scales of the MX formats: powers of two, with no sign and no zero.
static bool isScale(Type type) {
  return isa<Float8E8M0FNUType>(getElementTypeOrSelf(type));
}

/// Widens `x` to `type`, or rounds it, which to a scale takes a stated mode.
static Expression convert(ImplicitLocOpBuilder &b, Value x, Type type,
                          RoundingMode mode = RoundingMode::to_nearest_even) {
  Expression own(b, x);
  Type from = getElementTypeOrSelf(x);
  if (from == type)
    return own;
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return own.cast<ExtFOp>(type);
  auto op = TruncFOp::create(b, withElement(x.getType(), type), x);
  if (mode != RoundingMode::to_nearest_even || isScale(type))
    op.setRoundingmode(mode);
  return own.of(op.getResult());
}

/// With no mode, a scale is the operand's exponent, as upstream has it.
template <typename OpT>
static RoundingMode getMode(OpT op) {
  return op.getRoundingmode().value_or(isScale(op.getType())
                                           ? RoundingMode::toward_zero
                                           : RoundingMode::to_nearest_even);
}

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
      result = convert(b, result, getElementTypeOrSelf(old));
    }
    rewriter.replaceOp(op, result);
    return success();
  }

  bool (*isNarrow)(Operation *, FloatType);
};

/// A float of up to 8 bits with a sign.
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

/// The f32 that `bits`, an `i32`, stand for.
static Expression decode(Expression bits, const Format &format) {
  Expression magnitude = bits & (format.sign - 1);
  Expression value = (magnitude << (kF32Mantissa - format.mantissa)).toFloat() *
                     std::ldexp(1.0, kF32Bias - format.bias);
  value = value.unless(format.nan == format.sign ? bits == format.nan
                                                 : magnitude > format.largest,
                       NAN);
  if (format.hasInfinity)
    value = value.unless(magnitude == format.largest + 1, INFINITY);
  return (value.toBits() | ((bits & format.sign) << (32 - format.width)))
      .toFloat();
}

static Expression decodeScale(Expression bits) {
  return (bits << kF32Mantissa)
      .toFloat()
      .unless(bits == 0, kLeastScale)
      .unless(bits == kScaleNaN, NAN);
}

static LogicalResult expandExtension(ExtFOp op, PatternRewriter &rewriter) {
  unsigned width = getElementTypeOrSelf(op.getIn()).getIntOrFloatBitWidth();
  if (width > 8)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression bits = Expression(b, op.getIn())
                        .cast<BitcastOp>(b.getIntegerType(width))
                        .cast<ExtUIOp>(b.getI32Type());
  std::optional<Format> format = Format::get(op.getIn().getType());
  Value value = format ? decode(bits, *format) : decodeScale(bits);
  rewriter.replaceOp(op, Value(convert(b, value, getElementTypeOrSelf(op))));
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
  Type type = getElementTypeOrSelf(op.getType());
  if (!mode || type.getIntOrFloatBitWidth() <= 8)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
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
  if (!getElementTypeOrSelf(op.getIn()).isF64() || type.isF32() || type.isF16())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression x(b, op.getIn()), bits = getBitsTowardZero(x, b.getF32Type());
  Expression isInexact = getExcess(x, bits, b.getF32Type()) > 0;
  rewriter.replaceOp(
      op, Value(convert(b, bits.unless(isInexact, bits | 1).toFloat(), type,
                        getMode(op))));
  return success();
}

/// The back ends convert an integer to a narrow float through f32, which would
/// round twice. Here too, one bit first stands for all below it that f32 lacks.
template <typename OpT>
static LogicalResult convertThroughF32(OpT op, PatternRewriter &rewriter) {
  constexpr int kStep = 12;
  Type type = getElementTypeOrSelf(op.getType());
  int width = int(getElementTypeOrSelf(op.getIn()).getIntOrFloatBitWidth());
  // The other narrow types have overflowed before f32 loses a bit.
  if ((!type.isBF16() && !isScale(type)) || width <= kF32Mantissa + 1)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression x = Expression::ofUnsigned(b, op.getIn()), magnitude = x;
  if constexpr (std::is_same_v<OpT, SIToFPOp>)
    magnitude = x.unless(Expression(b, x) < 0, x * -1);
  for (int low = kStep; low + kStep < width; low += kStep) {
    Expression mask = (x.of(1) << low) - 1;
    x = x.unless((magnitude >> (low + kStep)) != 0,
                 (x | ((x & mask) + mask)) & (mask ^ -1));
  }
  rewriter.replaceOp(op, Value(convert(b, x.cast<OpT>(b.getF32Type()), type)));
  return success();
}

/// The bits of the f32 `x` in `format`, as an `i32`. What is too large becomes
/// infinite, or failing that NaN, or failing that the largest.
static Expression encode(Expression x, const Format &format,
                         RoundingMode mode) {
  int dropped = kF32Mantissa - format.mantissa, half = 1 << (dropped - 1);
  double leastNormal = std::ldexp(1.0, 1 - format.bias);
  Expression magnitude = x.abs(), bits = magnitude.toBits();
  // Adding a number whose last bit is worth the least subnormal rounds to the
  // nearest of those.
  Expression anchor = x.of(std::ldexp(leastNormal, dropped)),
             sum = magnitude + anchor, nearest = sum - anchor,
             small = sum.toBits() - anchor.toBits(), carry, stops;
  if (mode == RoundingMode::to_nearest_even) {
    carry = ((bits >> dropped) & 1) + (half - 1);
  } else if (mode == RoundingMode::to_nearest_away) {
    carry = bits.of(half);
    small = small.unless(magnitude - nearest ==
                             std::ldexp(leastNormal, -format.mantissa - 1),
                         small + 1);
  } else {
    Expression grows = mode == RoundingMode::upward     ? x > 0
                       : mode == RoundingMode::downward ? x < 0
                                                        : (x > 0).of(0);
    carry = bits.of(0).unless(grows, 2 * half - 1);
    small = small.unless(grows & (nearest < magnitude), small + 1)
                .unless((!grows) & (nearest > magnitude), small - 1);
    stops = (!grows) & (magnitude < INFINITY);
  }
  Expression code = (((bits + carry) >> dropped) -
                     ((kF32Bias - format.bias) << format.mantissa))
                        .unless(magnitude < leastNormal, small);
  Expression beyond =
      code.of(format.hasInfinity ? format.largest + 1 : format.nan);
  if (Value(stops))
    beyond = beyond.unless(stops, format.largest);
  code = code.unless(code > format.largest, beyond).unless(x != x, format.nan);
  Expression sign = (x.toBits() >> (32 - format.width)) & format.sign;
  if (format.nan == format.sign)
    sign = sign.unless(code == 0, 0);
  return code | sign;
}

/// The scale for the magnitude of the f32 `x`. Its only digit is odd, so a tie
/// goes up.
static Expression encodeScale(Expression x, RoundingMode mode) {
  constexpr int kHalf = 1 << (kF32Mantissa - 1);
  Expression magnitude = x.abs(), bits = magnitude.toBits(),
             code = bits >> kF32Mantissa;
  if (mode == RoundingMode::toward_zero || mode == RoundingMode::downward)
    return code;
  bool isUpward = mode == RoundingMode::upward;
  // The least scale is subnormal in f32.
  Expression isLeast =
      isUpward ? !(magnitude > kLeastScale) : magnitude < 1.5 * kLeastScale;
  return ((bits + (isUpward ? 2 * kHalf - 1 : kHalf)) >> kF32Mantissa)
      .unless(isLeast, 0)
      .unless(code == kScaleNaN, kScaleNaN);
}

static LogicalResult expandTruncation(TruncFOp op, PatternRewriter &rewriter) {
  Type type = getElementTypeOrSelf(op.getType());
  if (type.getIntOrFloatBitWidth() > 8 ||
      getElementTypeOrSelf(op.getIn()).getIntOrFloatBitWidth() > 32)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression x = convert(b, op.getIn(), b.getF32Type());
  std::optional<Format> format = Format::get(type);
  Expression bits =
      format ? encode(x, *format, getMode(op)) : encodeScale(x, getMode(op));
  rewriter.replaceOp(
      op, Value(bits.resize(b.getIntegerType(type.getIntOrFloatBitWidth()))
                    .cast<BitcastOp>(type)));
  return success();
}

/// Upstream would scale in the wider of the op's types, but f16 cannot hold
/// most scales.
template <typename OpT>
static LogicalResult expandScaling(OpT op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type type = getElementTypeOrSelf(op.getType()), wide = b.getF32Type();
  for (Type own : {type, getElementTypeOrSelf(op.getIn())})
    if (own.getIntOrFloatBitWidth() > 32)
      wide = own;
  Expression x = convert(b, op.getIn(), wide), scale(b, op.getScale());
  if (!isScale(op.getScale().getType()))
    scale = convert(b, convert(b, scale, wide), b.getF8E8M0Type(),
                    RoundingMode::toward_zero);
  scale = convert(b, scale, wide);
  if constexpr (std::is_same_v<OpT, ScalingExtFOp>)
    rewriter.replaceOp(op, Value(convert(b, x * scale, type)));
  else
    rewriter.replaceOp(op, Value(convert(b, x / scale, type, getMode(op))));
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
  patterns.add(convertThroughF32<SIToFPOp>, /*benefit=*/2);
  patterns.add(convertThroughF32<UIToFPOp>, /*benefit=*/2);
  patterns.add(expandScaling<ScalingExtFOp>);
  patterns.add(expandScaling<ScalingTruncFOp>);
  populateWideningPattern(patterns, [](Operation *op, FloatType type) {
    return type.getWidth() <= 8 && isa<ArithDialect>(op->getDialect()) &&
           !isa<ExtFOp, TruncFOp, ScalingExtFOp, ScalingTruncFOp, BitcastOp,
                SelectOp>(op);
  });
}
