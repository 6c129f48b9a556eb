//===- Quotients.cpp - Divides by multiplying -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// In 16 bits, the memory leaves a thread under 40 instructions for each
// element. An exact division takes a third of them, so a divisor that many
// elements share is inverted once.
#include "Offload/Analysis/Softmax.h"
#include "Offload/Schedules/Chooser.h"
#include "mlir/IR/Matchers.h"
#include <cmath>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The exponential, if `value` is the sum of a softmax. Its reciprocal then
/// loses nothing to underflow, however the terms are rounded.
static math::ExpOp matchDivisor(const Fusion &fusion, Value value) {
  const Reduction *sum =
      fusion.findReduction(peelRoundings(value).getDefiningOp());
  std::optional<Softmax> softmax =
      sum ? Softmax::match(fusion, *sum) : std::nullopt;
  return softmax ? softmax->power : nullptr;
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

void offload::shortenQuotients(Block &part, bool isRows) {
  Fusion fusion(part);
  SmallVector<std::pair<arith::DivFOp, bool>> found;
  auto isHalf = llvm::IsaPred<Float16Type, BFloat16Type>;
  for (auto op : part.getOps<arith::DivFOp>()) {
    math::ExpOp power = isRows ? matchDivisor(fusion, op.getRhs()) : nullptr;
    FloatAttr known;
    bool isExact = isHalf(op.getType()) &&
                   matchPattern(op.getRhs(), m_Constant(&known)) &&
                   hasExactReciprocal(known.getValue()),
         isCorrected = !power && !isExact && isRows && op.getType().isF16() &&
                       fusion.getAxes(op.getRhs()) != fusion.getAxes(op);
    if (power || isExact || isCorrected)
      found.emplace_back(op, isCorrected);
    if (power && fusion.isCoarse())
      power.setFastmath(power.getFastmath() | arith::FastMathFlags::afn);
  }
  for (auto [op, isCorrected] : found) {
    CodeBuilder b(op.getLoc(), op);
    auto widen = [&](Value value) {
      return b.of(convertTo(b, value, widenFloat(value.getType())));
    };
    Expression x = widen(op.getLhs()), y = widen(op.getRhs()),
               inverse = y.of(1) / y, wide = x * inverse;
    // One step of Newton's makes it exact. Zeros and infinities are so already.
    if (isCorrected) {
      Expression better =
          wide.fma(y.apply<arith::NegFOp>(), x).fma(inverse, wide);
      wide = wide.unless(better.abs() > 0, better);
    }
    op.replaceAllUsesWith(convertTo(b, wide, op.getType()));
    op.erase();
  }
}
