//===- Thirds.cpp - Products of f32 on a matrix unit for bf16 -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An f32 has 24 bits, and so is the sum of three bf16. Of the nine products of
// such thirds, the three smallest are at most 2^-23 of the whole, and are left
// out. A matrix unit rounds its sums toward zero, so it gets only one step at a
// time, with the small products first.
//
// An infinity has no thirds, and nor has a number that overflows when it is
// scaled. Either makes NaN of each sum that it enters, and those are then
// computed again in plain arithmetic.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Thirds.h"

#include "Plan/MatrixPlan.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// This makes the least subnormal of f32 that of bf16.
constexpr double kScale = 0x1p16;

bool offload::takesThirds(const Target &target) {
  bool flushes =
      target.has(Feature::MfmaCdna2) && !target.has(Feature::MfmaCdna3);
  return !flushes &&
         plan::findEngine(target, plan::Element::BF16) != plan::Engine::Plain;
}

Thirds offload::cutInThirds(KernelBuilder &b, Tiling tiling, Value operand) {
  using Elements = ArrayRef<Expression>;
  Type narrow = b.getBF16Type();
  Value rest = mapElements(b, tiling, operand,
                           [](Elements own) { return own[0] * kScale; });
  Thirds thirds;
  for (Value &third : thirds) {
    third = mapElements(b, tiling, rest, [&](Elements own) {
      return own[0].cast<arith::TruncFOp>(narrow);
    });
    if (&third != &thirds.back())
      rest = mapElements(b, tiling, {rest, third}, [&](Elements own) {
        // For half of a word, `extf` takes NVIDIA two instructions.
        Value bits = own[1].cast<arith::BitcastOp>(b.getI16Type());
        return own[0] - (b.of(bits).toI32() << 16).toFloat();
      });
  }
  for (Value &third : thirds)
    third = toTile(b, third);
  return thirds;
}

Value offload::multiplyThirds(KernelBuilder &b, const Thirds &lhs,
                              const Thirds &rhs, Value sum) {
  constexpr std::pair<int, int> kPairs[kMultipliesOfThirds] = {
      {2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
  for (auto [left, right] : kPairs)
    sum = multiply(b, lhs[left], rhs[right], sum);
  return sum;
}

Value offload::addProductOfThirds(Expression total, Expression product) {
  return product.fma(1 / (kScale * kScale), total);
}

static Expression isFinite(Expression value) { return value.abs() < HUGE_VAL; }

Value offload::repairSum(
    KernelBuilder &b, Tiling tiling, Value sum,
    function_ref<Expression(Expression, Expression)> counts,
    function_ref<Value()> redo) {
  Value all = mapElements(b, tiling, sum, [&](ArrayRef<Expression> own) {
    return own[0].of(0).unless(counts(own[1], own[2]), own[0]);
  });
  Tiling left = tiling;
  for (MatrixDim dim : {MatrixDim::N, MatrixDim::M}) {
    left.sizes[dim == MatrixDim::N] = 1;
    all = AccReduceOp::create(b, left.getType(b.getF32Type()),
                              AllReduceOperation::ADD, all, dim);
  }
  auto replace = [&] {
    return Tuple{
        mapElements(b, tiling, {sum, redo()}, [](ArrayRef<Expression> own) {
          return own[1].unless(isFinite(own[0]), own[0]);
        })};
  };
  return b.choose(
      isFinite(b.of(AccExtractOp::create(b, all))), [&] { return Tuple{sum}; },
      replace)[0];
}
