//===- Quotients.cpp - Divides by multiplying -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// In 16 bits, the memory leaves a thread under 40 instructions for each
// element. An exact division takes a third of them, so a divisor that many
// elements share is inverted once.
#include "Dialect/Kinds.h"
#include "Offload/Schedules.h"

#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The exponential, if `value` sums those of elements less their maximum. Such
/// a sum lies between 1 and the number of its terms however they are rounded,
/// or is 0 or NaN, so its reciprocal loses nothing to underflow.
static math::ExpOp matchDivisor(const Fusion &fusion, Value value) {
  const Reduction *sum =
      fusion.findReduction(peelRoundings(value).getDefiningOp());
  if (!sum || !sum->combiner || sum->combiner->kind != AllReduceOperation::ADD)
    return {};
  auto power = peelRoundings(sum->term).getDefiningOp<math::ExpOp>();
  auto less =
      power ? peelRoundings(power.getOperand()).getDefiningOp<arith::SubFOp>()
            : nullptr;
  const Reduction *most =
      less ? fusion.findReduction(peelFloatCasts(less.getRhs()).getDefiningOp())
           : nullptr;
  if (!most || !most->combiner || !isMax(most->combiner->kind) ||
      most->loops != sum->loops ||
      peelFloatCasts(most->term) != peelFloatCasts(less.getLhs()))
    return {};
  // A maximum that starts at NaN either skips that, or stays NaN.
  APFloat floor(0.0);
  bool startsLow =
      matchPattern(most->getInits().front(), m_ConstantFloat(&floor)) &&
      (floor.isNaN() ||
       (floor.isNegative() && (floor.isInfinity() || floor.isLargest())));
  return startsLow && matchPattern(sum->getInits().front(), m_AnyZeroFloat())
             ? power
             : nullptr;
}

/// Whether each 16-bit float, times the f32 reciprocal of `divisor`, rounds as
/// its quotient does.
static bool hasExactReciprocal(const APFloat &divisor) {
  const llvm::fltSemantics &own = divisor.getSemantics();
  auto narrow = [&](float wide) {
    bool isInexact = false;
    APFloat result(wide);
    result.convert(own, APFloat::rmNearestTiesToEven, &isInexact);
    return result;
  };
  float y = divisor.convertToFloat(), inverse = 1 / y;
  return std::isnormal(inverse) &&
         llvm::all_of(llvm::seq(1U << 15), [&](unsigned bits) {
           float x = APFloat(own, APInt(16, bits)).convertToFloat();
           return x / y == x * inverse ||
                  narrow(x / y).bitwiseIsEqual(narrow(x * inverse));
         });
}

void offload::shortenQuotients(Fusion &fusion, bool isRows) {
  auto isHalf = llvm::IsaPred<Float16Type, BFloat16Type>;
  for (auto op : llvm::to_vector(fusion.body->getOps<arith::DivFOp>())) {
    math::ExpOp power = isRows ? matchDivisor(fusion, op.getRhs()) : nullptr;
    FloatAttr known;
    bool isExact = isHalf(op.getType()) &&
                   matchPattern(op.getRhs(), m_Constant(&known)) &&
                   hasExactReciprocal(known.getValue()),
         isCorrected = !power && !isExact && isRows && op.getType().isF16() &&
                       fusion.getAxes(op.getRhs()) != fusion.getAxes(op);
    if (!power && !isExact && !isCorrected)
      continue;
    CodeBuilder b(op.getLoc(), op);
    auto widen = [&](Value value) {
      return b.of(
          Combiner::convert(b, value, Combiner::widen(value.getType())));
    };
    Expression x = widen(op.getLhs()), y = widen(op.getRhs()),
               inverse = y.of(1) / y, wide = x * inverse;
    // One step of Newton's makes it exact. Zeros and infinities are so already.
    if (isCorrected) {
      Expression better =
          wide.fma(y.apply<arith::NegFOp>(), x).fma(inverse, wide);
      wide = wide.unless(better.abs() > 0, better);
    }
    Value quotient = Combiner::convert(b, wide, op.getType());
    fusion.rename(op, quotient);
    op.replaceAllUsesWith(quotient);
    op.erase();
    fusion.update();
    if (power && fusion.isCoarse())
      power.setFastmath(power.getFastmath() | arith::FastMathFlags::afn);
  }
}
