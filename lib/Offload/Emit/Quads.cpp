//===- Quads.cpp - Sums of 4-bit codes on the matrix unit -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In `mma.sync`, four neighbouring lanes hold a row of A, and also the column
// of B of the same number. So the diagonal of the result has the sum of what
// each four lanes hold, whatever that is. A second row of A lies eight further
// down. The rest of the result is wasted, but a weight then takes one
// instruction and not three.
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/Quads.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// The number whose last bit counts 1, so that a code there adds to it.
static APFloat getBase(Type element) {
  auto type = cast<FloatType>(element);
  return {type.getFloatSemantics(), 1U << (type.getFPMantissaWidth() - 1)};
}

static int64_t doubleBits(const APFloat &half) {
  return half.bitcastToAPInt().getSExtValue() * 0x10001;
}

static Value toWord(KernelBuilder &b, Value low, Value high) {
  Value pair = vector::FromElementsOp::create(
      b, VectorType::get(2, low.getType()), {low, high});
  return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
}

Quads::Quads(KernelBuilder &b, ArrayRef<Value> elements)
    : b(b), element(elements.front().getType()) {
  for (size_t first : llvm::seq(elements.size()))
    if (first % kCodesInWord < kCodesInWord / 2)
      pairs.push_back(
          toWord(b, elements[first], elements[first + kCodesInWord / 2]));
  Expression lane = b.of(gpu::LaneIdOp::create(b, nullptr)).toI32();
  hasSums = lane % kLanes == lane / (2 * kLanes);
  isOdd = (lane & kLanes) != 0;
  // A mask and a constant would be two instructions. The top bit of the grid's
  // size is clear, but ptxas cannot tell.
  Expression grid = b.of(gpu::GridDimOp::create(b, gpu::Dimension::x)).toI32();
  base = (grid >> 30) | doubleBits(getBase(element));
  Tuple ones(pairs.size(), lane.of(doubleBits(APFloat::getOne(
                               cast<FloatType>(element).getFloatSemantics()))));
  ofVector = multiply({ones, ones})[0];
}

std::array<Expression, 2>
Quads::multiply(std::array<ArrayRef<Value>, 2> rows) const {
  Type f32 = b.getF32Type();
  Tuple sums(4, arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
  auto type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                               SmallVector<Type>(4, f32));
  NVVM::MMATypes kind =
      element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  for (size_t k = 0; k < pairs.size(); k += 2) {
    Tuple lhs = {rows[0][k], rows[1][k], rows[0][k + 1], rows[1][k + 1]},
          rhs = {pairs[k], pairs[k + 1]};
    if (element.isF16())
      for (Value &word : llvm::concat<Value>(lhs, rhs))
        word = LLVM::BitcastOp::create(b, VectorType::get(2, element), word);
    Value all = NVVM::MmaOp::create(
        b, type, lhs, rhs, sums, ArrayRef<int64_t>{16, 8, 16}, std::nullopt,
        std::nullopt, std::array{kind, kind}, std::nullopt);
    for (auto [number, sum] : llvm::enumerate(sums))
      sum = LLVM::ExtractValueOp::create(b, all, number);
  }
  return {b.of(sums[0]).unless(isOdd, sums[1]),
          b.of(sums[2]).unless(isOdd, sums[3])};
}

std::array<Expression, 2> Quads::sum(std::array<ArrayRef<Value>, 2> rows,
                                     bool isSigned) const {
  constexpr int kMiddle = 8;
  Expression flips = isSigned ? base ^ kMiddle * 0x10001 : base;
  Tuple codes[2];
  for (auto [words, own] : llvm::zip_equal(rows, codes))
    for (Value word : words)
      for (unsigned shift : {0, 4, 8, 12})
        own.push_back(((b.of(word) >> shift) & 0x000F000F) ^ flips);
  std::array<Expression, 2> sums = multiply({codes[0], codes[1]});
  for (Expression &own : sums)
    own = ofVector.fma(
        -getBase(element).convertToDouble() - (isSigned ? kMiddle : 0), own);
  return sums;
}
