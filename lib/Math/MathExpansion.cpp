//===- MathExpansion.cpp - Math without a device library ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// docs/using/tools.md states the accuracy, and test_math.py checks it.
//
//===----------------------------------------------------------------------===//

#include "Math/MathExpansion.h"

#include "Conversion/LLVMCalls.h"
#include "Math/Powers.h"
#include "Math/SmallFloats.h"
#include "Math/Trigonometry.h"
#include "Support/Expression.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using llvm::numbers::ln2;
using llvm::numbers::log2e;
using Operands = ArrayRef<Expression>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// What is left of `number` after its nearest f32.
static constexpr double getRest(double number) {
  return number - float(number);
}

/// 2^(x log2 e), corrected for the rounding of that product.
static Expression exp(Expression x) {
  Expression power = x * log2e;
  Expression error =
      x.fma(getRest(log2e), x.fma(log2e, power.apply<arith::NegFOp>()));
  Expression correction = error.fma(ln2, 1).unless(x.abs() > 256, 1);
  return power.apply<math::Exp2Op>() * correction;
}

/// The n and m for which x = 2^n m, and m is near 1.
static std::array<Expression, 2> splitExponent(Expression x) {
  constexpr double kBitsOfRootHalf = 0x3F3504F3, kMantissaBits = 23;
  Expression isSubnormal = x < std::numeric_limits<float>::min();
  Expression bits = x.unless(isSubnormal, x * 0x1p24).toBits();
  Expression exponent = (bits - kBitsOfRootHalf) >> kMantissaBits;
  Expression m = (bits - (exponent << kMantissaBits)).toFloat();
  Expression n = exponent.unless(isSubnormal, exponent - 24)
                     .cast<arith::SIToFPOp>(getElementTypeOrSelf(Value(x)));
  return {n, m};
}

/// `result`, unless x has no finite logarithm.
static Expression finishLogarithm(Expression x, Expression result) {
  return x.unless(x < kInfinity, result)
      .unless(x == 0, -kInfinity)
      .unless(x < 0, kNaN);
}

/// ln m is an odd series in (m - 1) / (m + 1).
static Expression logarithm(Expression x, double logOfTwo) {
  auto [n, m] = splitExponent(x);
  Expression f = m - 1, s = f / (m + 1), square = s * s;
  Expression tail =
      square * square.polynomial({2. / 9, 2. / 7, 2. / 5, 2. / 3});
  Expression ln = s.fma(tail - f, f);
  return finishLogarithm(
      x, n.fma(logOfTwo, n.fma(getRest(logOfTwo), ln * (logOfTwo / ln2))));
}

/// e^(y ln x). The product magnifies the error of the logarithm, so that is
/// kept as the sum of two floats.
static Expression positivePower(Expression x, Expression y) {
  // It is short enough for its multiples to be exact.
  constexpr double kHeadOfLn2 = 0x1.62E4p-1;
  auto [n, m] = splitExponent(x);
  Expression f = m - 1, s = f / (m + 1), square = s * s, twice = s * 2;
  Expression lost = (s * -1).fma(f, f - twice);
  lost = lost * s.fma(-1, 1);
  Expression tail =
      square * square.polynomial({2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3});
  Expression head = n * kHeadOfLn2, sum = head + twice,
             rest = n.fma(ln2 - kHeadOfLn2, s.fma(tail, lost));
  rest = rest + (head - sum + twice);
  Expression high = sum + rest, low = sum - high + rest;
  Expression product = y * finishLogarithm(x, high);
  Expression error = y.fma(low, y.fma(high, product * -1));
  return exp(product) * (error + 1).unless(product.abs() > 256, 1);
}

static Expression power(Expression base, Expression exponent) {
  Expression magnitude = positivePower(base.abs(), exponent);
  Expression whole = exponent.apply<math::FloorOp>() == exponent,
             half = exponent * 0.5;
  Expression odd = whole & (half.apply<math::FloorOp>() != half);
  magnitude = magnitude.unless((base.abs() == 1) & (exponent == exponent), 1);
  Expression fractional = exponent.apply<math::FloorOp>() != exponent;
  return magnitude.unless(odd, magnitude.apply<math::CopySignOp>(base))
      .unless((base < 0) & (base > -kInfinity) & fractional, kNaN)
      .unless((exponent == 0) | (base == 1), 1);
}

/// Near 0 the series, as e^x - 1 would cancel.
static Expression expMinusOne(Expression x) {
  Expression series = x * x.polynomial({1. / 40320, 1. / 5040, 1. / 720,
                                        1. / 120, 1. / 24, 1. / 6, 0.5, 1});
  return (exp(x) - 1).unless(x.abs() < 0.5, series);
}

static Expression logOnePlus(Expression x) {
  Expression sum = x + 1;
  return (logarithm(sum, ln2) * (x / (sum - 1)))
      .unless((sum == 1) | (x == kInfinity), x);
}

static Expression tanh(Expression x) {
  Expression grown = expMinusOne(x.abs() * 2);
  return (grown / (grown + 2))
      .unless(x.abs() > 10, 1)
      .apply<math::CopySignOp>(x);
}

/// Near zero an odd polynomial, and elsewhere 1 - 2^p(|x|). Both are minimax
/// fits.
static Expression errorFunction(Expression x) {
  Expression near =
      x.fma((x * x).polynomial({-0.000563134032, 0.00491753221, -0.0267112963,
                                0.112801798, -0.37612325, 0.128379121}),
            x);
  Expression a = x.abs(),
             power = a.apply<arith::MinNumFOp>(4).polynomial(
                 {0.000188470498, -0.00342283468, 0.0280526597, -0.141314507,
                  -0.929411709, -1.62067831, -0.00183057971});
  Expression far = x.of(1) - power.apply<math::Exp2Op>();
  return near.unless(a > 1, far.apply<math::CopySignOp>(x));
}

/// The series converges fast below tan(pi / 8), to which two identities lead.
static Expression arctangent(Expression x) {
  using llvm::numbers::pi;
  using llvm::numbers::sqrt2;
  Expression a = x.abs(), isMiddle = a > sqrt2 - 1, isLarge = a > sqrt2 + 1;
  Expression above = a.unless(isMiddle, a - 1).unless(isLarge, -1);
  Expression r = above / a.of(1).unless(isMiddle, a + 1).unless(isLarge, a);
  Expression series = (r * r).polynomial({1. / 17, -1. / 15, 1. / 13, -1. / 11,
                                          1. / 9, -1. / 7, 1. / 5, -1. / 3, 1});
  Expression base = a.of(0).unless(isMiddle, pi / 4).unless(isLarge, pi / 2);
  return r.fma(series, base).apply<math::CopySignOp>(x);
}

static Expression angleOfPoint(Expression y, Expression x) {
  Expression height = y.abs(), width = x.abs();
  Expression slope = (height / width).unless(height == width, 1);
  slope = slope.unless((height + width) == 0, 0);
  Expression angle = arctangent(slope);
  return angle.unless(x.toBits() < 0, x.of(llvm::numbers::pi) - angle)
      .apply<math::CopySignOp>(y);
}

static Expression arcsine(Expression x) {
  Expression below = x.fma(-1, 1);
  return arctangent(x / (below * (x + 1)).apply<math::SqrtOp>());
}

static Expression arccosine(Expression x) {
  Expression below = x.fma(-1, 1);
  return arctangent((below / (x + 1)).apply<math::SqrtOp>()) * 2;
}

/// e^|x| / 2, which is finite a little longer than e^|x| is.
static Expression halfExp(Expression x) {
  Expression root = exp(x.abs() * 0.5);
  return root * 0.5 * root;
}

static Expression sinh(Expression x) {
  Expression grown = expMinusOne(x.abs());
  Expression small = (grown + grown / (grown + 1)) * 0.5;
  return small.unless(x.abs() > 10, halfExp(x)).apply<math::CopySignOp>(x);
}

static Expression cosh(Expression x) {
  Expression half = halfExp(x);
  return half + x.of(0.25) / half;
}

/// ln(a + sqrt(a^2 + k)), of which `excess` is the argument less 1. Where a^2
/// would overflow, k no longer counts.
static Expression inverseHyperbolic(Expression a, Expression excess) {
  Expression isLarge = a > 0x1p30;
  return logOnePlus(excess.unless(isLarge, a)) + a.of(0).unless(isLarge, ln2);
}

static Expression asinh(Expression x) {
  Expression a = x.abs(), root = a.fma(a, 1).apply<math::SqrtOp>() + 1;
  return inverseHyperbolic(a, a.fma(a / root, a)).apply<math::CopySignOp>(x);
}

static Expression acosh(Expression x) {
  Expression t = x - 1;
  return inverseHyperbolic(x, t + t.fma(t, t * 2).apply<math::SqrtOp>())
      .unless(x < 1, kNaN);
}

static Expression atanh(Expression x) {
  Expression a = x.abs(), rest = a.fma(-1, 1);
  return (logOnePlus(a * 2 / rest) * 0.5).apply<math::CopySignOp>(x);
}

/// An estimate through the logarithm, and one step of Newton's method.
static Expression cubeRoot(Expression x) {
  Expression a = x.abs();
  Expression y = (logarithm(a, 1) * (1. / 3)).apply<math::Exp2Op>();
  return (a / (y * y) - y)
      .fma(1. / 3, y)
      .unless((a == 0) | (a == kInfinity), a)
      .apply<math::CopySignOp>(x);
}

namespace {
struct Formula {
  StringLiteral name;
  Expression (*build)(Operands x);
  /// Whether it is as good for f64.
  bool isExact = false;
};

// clang-format off
constexpr Formula kFormulas[] = {
  {"math.exp", [](Operands x) { return exp(x[0]); }},
  {"math.expm1", [](Operands x) { return expMinusOne(x[0]); }},
  {"math.log", [](Operands x) { return logarithm(x[0], ln2); }},
  {"math.log2", [](Operands x) { return logarithm(x[0], 1); }},
  {"math.log10", [](Operands x) { return logarithm(x[0], ln2 / llvm::numbers::ln10); }},
  {"math.log1p", [](Operands x) { return logOnePlus(x[0]); }},
  {"math.tanh", [](Operands x) { return tanh(x[0]); }},
  {"math.erf", [](Operands x) { return errorFunction(x[0]); }},
  {"math.sinh", [](Operands x) { return sinh(x[0]); }},
  {"math.cosh", [](Operands x) { return cosh(x[0]); }},
  {"math.asinh", [](Operands x) { return asinh(x[0]); }},
  {"math.acosh", [](Operands x) { return acosh(x[0]); }},
  {"math.atanh", [](Operands x) { return atanh(x[0]); }},
  {"math.cbrt", [](Operands x) { return cubeRoot(x[0]); }},
  {"math.atan", [](Operands x) { return arctangent(x[0]); }},
  {"math.atan2", [](Operands x) { return angleOfPoint(x[0], x[1]); }},
  {"math.asin", [](Operands x) { return arcsine(x[0]); }},
  {"math.acos", [](Operands x) { return arccosine(x[0]); }},
  {"math.powf", [](Operands x) { return power(x[0], x[1]); }},
  {"math.rsqrt", [](Operands x) { Expression root = x[0].apply<math::SqrtOp>(); return root.of(1) / root; }, true},
  {"math.isnan", [](Operands x) { return x[0] != x[0]; }, true},
  {"math.isinf", [](Operands x) { return x[0].abs() == kInfinity; }, true},
  {"math.isfinite", [](Operands x) { return x[0].abs() < kInfinity; }, true},
  {"math.absi", [](Operands x) { return x[0].unless(x[0] < 0, x[0] * -1); }, true},
};

struct Intrinsic {
  StringLiteral name, intrinsic;
  bool isExact = true;
  /// Whether it also takes a flag that would make zero poison.
  bool takesFlag = false;
};

constexpr Intrinsic kIntrinsics[] = {
  {"math.absf", "llvm.fabs"},         {"math.ceil", "llvm.ceil"},
  {"math.copysign", "llvm.copysign"}, {"math.floor", "llvm.floor"},
  {"math.fma", "llvm.fma"},           {"math.round", "llvm.round"},
  {"math.roundeven", "llvm.roundeven"}, {"math.sqrt", "llvm.sqrt"},
  {"math.trunc", "llvm.trunc"},       {"arith.maxnumf", "llvm.maxnum"},
  {"arith.minnumf", "llvm.minnum"},   {"math.exp2", "llvm.exp2", false},
  {"math.ctpop", "llvm.ctpop"},       {"math.ctlz", "llvm.ctlz", true, true},
  {"math.cttz", "llvm.cttz", true, true},
};
// clang-format on

bool applies(Operation *op, bool isExact) {
  Type element = getElementTypeOrSelf(op->getOperand(0));
  return element.isF32() || (element.isF16() && isa<math::FmaOp>(op)) ||
         (isExact && (element.isF64() || element.isInteger()));
}

struct ExpandFormula : RewritePattern {
  ExpandFormula(MLIRContext *context, const Formula &formula)
      : RewritePattern(formula.name, 1, context), formula(formula) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!applies(op, formula.isExact))
      return failure();
    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return Expression(builder, operand);
    });
    auto exponential = dyn_cast<math::ExpOp>(op);
    bool isRough = exponential && bitEnumContainsAll(exponential.getFastmath(),
                                                     arith::FastMathFlags::afn);
    rewriter.replaceOp(
        op, Value(isRough ? math::Exp2Op::create(builder, operands[0] * log2e,
                                                 exponential.getFastmath())
                                .getResult()
                          : Value(formula.build(operands))));
    return success();
  }

  const Formula &formula;
};

/// The GPU conversions turn these ops into library calls, and refuse their
/// `llvm.intr` forms. They let a call by name through.
struct CallIntrinsic : RewritePattern {
  CallIntrinsic(MLIRContext *context, const Intrinsic &row)
      : RewritePattern(row.name, 1, context), row(row) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!applies(op, row.isExact))
      return failure();
    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    auto call = [&](SmallVector<Value> operands) {
      if (row.takesFlag)
        operands.push_back(arith::ConstantOp::create(b, b.getBoolAttr(false)));
      return callIntrinsic(b, row.intrinsic, operands, operands[0].getType());
    };
    auto type = dyn_cast<VectorType>(op->getResult(0).getType());
    // Some chips have one instruction for a pair.
    if (type && isa<math::FmaOp>(op) && type.getRank() == 1)
      type = {};
    Value result = type ? op->getOperand(0) : call(op->getOperands());
    for (int64_t number = 0; type && number < type.getNumElements(); ++number) {
      SmallVector<int64_t> position = getPosition(type, number);
      SmallVector<Value> elements =
          llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
            return vector::ExtractOp::create(b, operand, position);
          });
      result = vector::InsertOp::create(b, call(elements), result, position);
    }
    rewriter.replaceOp(op, result);
    return success();
  }

  const Intrinsic &row;
};
} // namespace

/// Its answer depends on the type, so it comes before any widening.
static LogicalResult expandIsNormal(math::IsNormalOp op,
                                    PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto type = cast<FloatType>(getElementTypeOrSelf(op.getOperand()));
  Expression x(b, op.getOperand());
  Expression a =
      (type.getWidth() < 32 ? x.cast<arith::ExtFOp>(b.getF32Type()) : x).abs();
  Expression isSmall =
      a < APFloat::getSmallestNormalized(type.getFloatSemantics())
              .convertToDouble();
  rewriter.replaceOp(op, Value((a < kInfinity).unless(isSmall, 0)));
  return success();
}

static LogicalResult splitSincos(math::SincosOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value sin = math::SinOp::create(b, op.getOperand(), op.getFastmath()),
        cos = math::CosOp::create(b, op.getOperand(), op.getFastmath());
  rewriter.replaceOp(op, {sin, cos});
  return success();
}

/// Squares and multiplies. A negative power of any base but 1 and -1 is 0.
static LogicalResult expandIntegerPower(math::IPowIOp op,
                                        PatternRewriter &rewriter) {
  Type element = getElementTypeOrSelf(op.getType());
  if (element.isIndex())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression base(b, op.getLhs()), exponent(b, op.getRhs());
  auto getIndex = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(b, number);
  };
  SmallVector<Value> start = {base.of(1), base, exponent};
  Value zero = getIndex(0), one = getIndex(1),
        bits = getIndex(element.getIntOrFloatBitWidth());
  auto loop = scf::ForOp::create(
      b, zero, bits, one, start,
      [&](OpBuilder &, Location, Value, ValueRange carried) {
        Expression product(b, carried[0]), square(b, carried[1]),
            rest(b, carried[2]);
        Expression isSet = (rest & 1) != 0;
        SmallVector<Value> next = {product.unless(isSet, product * square),
                                   square * square, rest >> 1};
        scf::YieldOp::create(b, next);
      });
  Expression isNegative = exponent < 0, isUnit = base == 1;
  isUnit = isUnit | (base == -1);
  Expression power(b, loop.getResult(0));
  rewriter.replaceOp(op, Value(power.unless(isNegative.unless(isUnit, 0), 0)));
  return success();
}

/// The sign comes from the integer, as a float may be too short to hold its
/// last bit.
static LogicalResult expandFloatPower(math::FPowIOp op,
                                      PatternRewriter &rewriter) {
  auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  if (type.getWidth() < 32)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression base(b, op.getLhs()), exponent(b, op.getRhs());
  if (getElementTypeOrSelf(op.getRhs()).isIndex())
    exponent = exponent.toI64();
  Value real = exponent.cast<arith::SIToFPOp>(type);
  Expression magnitude = base.abs().apply<math::PowFOp>(real),
             isOdd = (exponent & 1) != 0;
  rewriter.replaceOp(op, Value(magnitude.unless(
                             isOdd, magnitude.apply<math::CopySignOp>(base))));
  return success();
}

/// MLIR 22 has the bounds the wrong way round, and so always gives the upper.
/// The median of the three operands clamps in either order.
static LogicalResult expandClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Expression first(b, op.getMin()),
      low = first.apply<arith::MinimumFOp>(op.getMax()),
      high = first.apply<arith::MaximumFOp>(op.getMax());
  rewriter.replaceOp(op, Value(high.apply<arith::MinimumFOp>(op.getValue())
                                   .apply<arith::MaximumFOp>(low)));
  return success();
}

/// Runs an op on `index` in i64.
template <typename OpT>
static LogicalResult expandOnIndex(OpT op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isIndex())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        Expression(b, operand).cast<arith::IndexCastOp>(b.getI64Type()));
  rewriter.replaceOpWithNewOp<arith::IndexCastOp>(op, op.getType(),
                                                  OpT::create(b, operands));
  return success();
}

static bool isNarrow(Operation *op, FloatType type) {
  return type.getWidth() < 32 &&
         (isa<math::MathDialect>(op->getDialect()) ||
          isa<arith::MaxNumFOp, arith::MinNumFOp, arith::RemFOp>(op));
}

static void populateCommonPatterns(RewritePatternSet &patterns) {
  constexpr unsigned kFirst = 10;
  patterns.add(expandIsNormal, kFirst);
  patterns.add(splitSincos);
  patterns.add(expandIntegerPower);
  patterns.add(expandOnIndex<math::AbsIOp>);
  patterns.add(expandOnIndex<math::CountLeadingZerosOp>);
  patterns.add(expandOnIndex<math::CountTrailingZerosOp>);
  patterns.add(expandOnIndex<math::CtPopOp>);
  patterns.add(expandOnIndex<math::IPowIOp>);
  patterns.add(expandFloatPower);
  patterns.add(expandClamp);
}

void lane::populateMathExpansionPatterns(RewritePatternSet &patterns) {
  for (const Formula &formula : kFormulas)
    patterns.add<ExpandFormula>(patterns.getContext(), formula);
  for (const Intrinsic &row : kIntrinsics)
    patterns.add<CallIntrinsic>(patterns.getContext(), row);
  populatePolynomialApproximateErfcPattern(patterns);
  populatePowerPatterns(patterns);
  populateTrigonometryPatterns(patterns);
  populateCommonPatterns(patterns);
  // Every GPU has an FMA of f16.
  populateWideningPattern(patterns, [](Operation *op, FloatType type) {
    return isNarrow(op, type) && !(isa<math::FmaOp>(op) && type.isF16());
  });
}

void lane::populateHostMathPatterns(RewritePatternSet &patterns) {
  // Upstream would call `rsqrtf`, which few C libraries have.
  for (const Formula &formula : kFormulas)
    if (formula.isExact)
      patterns.add<ExpandFormula>(patterns.getContext(), formula);
  populateMathToLibmConversionPatterns(patterns, /*benefit=*/0);
  populateCommonPatterns(patterns);
  populateWideningPattern(patterns, isNarrow);
}
