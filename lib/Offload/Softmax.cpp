//===- Softmax.cpp - Shortens the arithmetic of a softmax -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// In 16 bits, the memory leaves a thread under 40 instructions for each element.
// An exact exponential and an exact division would take most of them.
#include "Dialect/Kinds.h"
#include "Offload/RowKernel.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The exponential, if `value` sums those of elements less their maximum. Such a
/// sum is at least 1, so it has a reciprocal.
static math::ExpOp matchDivisor(const Fusion &fusion, Value value) {
  auto findReduction = [&](Value own) {
    return fusion.findReduction(peelFloatCasts(own).getDefiningOp());
  };
  const Reduction *sum = findReduction(value);
  if (!sum || !sum->combiner || sum->combiner->kind != AllReduceOperation::ADD)
    return {};
  auto power = peelFloatCasts(sum->term).getDefiningOp<math::ExpOp>();
  auto less = power ? peelFloatCasts(power.getOperand()).getDefiningOp<arith::SubFOp>() : nullptr;
  const Reduction *most = less ? findReduction(less.getRhs()) : nullptr;
  if (!most || !most->combiner || !isMax(most->combiner->kind) || most->loops != sum->loops ||
      peelFloatCasts(most->term) != peelFloatCasts(less.getLhs()))
    return {};
  FloatAttr floor;
  bool startsLow = matchPattern(most->getInits().front(), m_Constant(&floor)) &&
                   floor.getValue().isNegative() &&
                   (floor.getValue().isInfinity() || floor.getValue().isLargest());
  return startsLow && matchPattern(sum->getInits().front(), m_AnyZeroFloat()) ? power : nullptr;
}

void offload::shortenSoftmax(Fusion &fusion) {
  bool isCoarse = llvm::all_of(fusion.outputs, [](const Access &output) {
    return isa<Float16Type, BFloat16Type>(output.getElementType());
  });
  for (auto op : llvm::to_vector(fusion.body->getOps<arith::DivFOp>())) {
    math::ExpOp power = matchDivisor(fusion, op.getRhs());
    if (!power)
      continue;
    CodeBuilder b(op.getLoc(), op);
    auto widen = [&](Value value) {
      return b.of(Combiner::convert(b, value, Combiner::widen(value.getType())));
    };
    Expression divisor = widen(op.getRhs());
    Value quotient = Combiner::convert(b, widen(op.getLhs()) * (divisor.of(1) / divisor), op.getType());
    fusion.rename(op, quotient);
    op.replaceAllUsesWith(quotient);
    op.erase();
    if (isCoarse)
      power.setFastmath(power.getFastmath() | arith::FastMathFlags::afn);
  }
  fusion.update();
}
