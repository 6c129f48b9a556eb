//===- Trigonometry.cpp - Sines, cosines and tangents ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Math/Trigonometry.h"

#include "Support/Expression.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
/// An angle as whole quarter turns, of which the two lowest bits count, and a
/// rest of at most an eighth of a turn.
struct Angle {
  Expression quarters, rest;
};
} // namespace

constexpr double kQuarter = llvm::numbers::pi / 2;

/// Payne and Hanek's way, for a finite x of at least 2^16. Of the bits of 2/pi,
/// only 96 give neither whole turns nor too little to count.
static Angle reduceLarge(ImplicitLocOpBuilder &b, Expression x) {
  // 2/pi, after 32 zeros.
  constexpr uint64_t kWords[] = {0x00000000A2F9836E, 0x4E441529FC2757D1,
                                 0xF534DDC0DB629599, 0x3C439041FE5163AB, 0};
  Expression bits = Expression::ofUnsigned(b, x.abs().toBits()).toI64(),
             digits = (bits & 0x7FFFFF) | 0x800000, first = (bits >> 23) - 120,
             shift = first & 63;
  auto getWord = [&](unsigned next) {
    return bits.of(kWords[next])
        .unless(first > 63, kWords[next + 1])
        .unless(first > 127, kWords[next + 2]);
  };
  auto getWindow = [&](unsigned next) {
    Expression high = getWord(next) << shift, low = getWord(next + 1) >> 1;
    return high | (low >> (shift ^ 63));
  };
  // In quarters, with 62 bits of fraction.
  Expression turns = digits * getWindow(0);
  turns = turns + ((digits * (getWindow(1) >> 32)) >> 32);
  turns = turns.unless(x < 0, turns * -1);
  Expression rest =
      (turns << 2).cast<arith::SIToFPOp>(b.getF64Type()) * (kQuarter * 0x1p-64);
  return {((turns + (int64_t(1) << 61)) >> 62).toI32(),
          rest.cast<arith::TruncFOp>(b.getF32Type())};
}

static Expression isAnySet(ImplicitLocOpBuilder &b, Expression flags) {
  auto type = dyn_cast<VectorType>(Value(flags).getType());
  if (!type)
    return flags;
  Value row = vector::ShapeCastOp::create(
      b, VectorType::get(type.getNumElements(), b.getI1Type()), flags);
  return {b, vector::ReductionOp::create(b, vector::CombiningKind::OR, row)};
}

static Angle reduce(ImplicitLocOpBuilder &b, Expression x) {
  Expression turns = (x * (1 / kQuarter)).apply<math::RoundEvenOp>(), r = x;
  // Three floats hold the bits of a quarter turn.
  double part = kQuarter;
  for (int number = 0; number < 3; ++number, part -= float(part))
    r = turns.fma(-part, r);
  // Adding 1.5 * 2^23 leaves an integer in the low bits.
  Angle small = {(turns + 0x1.8p23).toBits(), r.unless(x == 0, x)};
  Expression isLarge = x.abs() > 0x1p16;
  isLarge = isLarge & (x.abs() < INFINITY);
  auto yield = [&](Angle angle) {
    scf::YieldOp::create(b, ValueRange{angle.quarters, angle.rest});
  };
  auto branch = scf::IfOp::create(
      b, isAnySet(b, isLarge),
      [&](OpBuilder &, Location) {
        Angle large = reduceLarge(b, x);
        yield({small.quarters.unless(isLarge, large.quarters),
               small.rest.unless(isLarge, large.rest)});
      },
      [&](OpBuilder &, Location) { yield(small); });
  return {x.of(branch.getResult(0)), x.of(branch.getResult(1))};
}

/// The sine of `angle` plus `quarters` quarter turns.
static Expression sine(Angle angle, int quarters) {
  Expression r = angle.rest;
  Expression square = r * r;
  Expression sin =
      r * square.polynomial({1. / 362880, -1. / 5040, 1. / 120, -1. / 6, 1});
  Expression cos = square.polynomial(
      {-1. / 3628800, 1. / 40320, -1. / 720, 1. / 24, -0.5, 1});
  Expression quadrant = angle.quarters + quarters;
  Expression value = sin.unless((quadrant & 1) != 0, cos);
  return value.unless((quadrant & 2) != 0, value.apply<arith::NegFOp>());
}

template <typename OpT>
static LogicalResult expand(OpT op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Angle angle = reduce(b, Expression(b, op.getOperand()));
  Expression value = sine(angle, std::is_same_v<OpT, math::CosOp>);
  if constexpr (std::is_same_v<OpT, math::TanOp>)
    value = value / sine(angle, 1);
  rewriter.replaceOp(op, Value(value));
  return success();
}

void lane::populateTrigonometryPatterns(RewritePatternSet &patterns) {
  patterns.add(expand<math::SinOp>);
  patterns.add(expand<math::CosOp>);
  patterns.add(expand<math::TanOp>);
}
