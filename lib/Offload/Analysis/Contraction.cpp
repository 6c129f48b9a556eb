//===- Contraction.cpp - Sums of products in a formula --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Contraction.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// More sums would leave each too narrow a tile.
constexpr size_t kMostProducts = 3;

/// `value`, and each narrower value that it is an exact widening of.
static Tuple listNarrower(Value value) {
  Tuple values = {value};
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()))
    values.push_back(value = value.getDefiningOp()->getOperand(0));
  return values;
}

std::optional<Contraction> Contraction::match(const Fusion &fusion,
                                              const Reduction &reduction) {
  if (!reduction.isSum())
    return std::nullopt;
  Operation *product = peelRoundings(reduction.term).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  Contraction result = {&reduction};
  Axes axes[] = {fusion.getAxes(product->getOperand(0)),
                 fusion.getAxes(product->getOperand(1))};
  for (unsigned side : {0, 1}) {
    result.sides[side] = product->getOperand(side);
    result.own[side] = axes[side] & ~axes[1 - side];
    if (result.own[side] == 0 ||
        !contains(axes[side], getAxes(reduction.loops)))
      return std::nullopt;
  }
  // Tiles add each product as it is, so the program must not round it first.
  result.roundsTerms =
      peelFloatCasts(reduction.term) != product->getResult(0) ||
      product->getResult(0).getType() != reduction.term.getType();
  if (result.roundsTerms || !fitsAccumulator(reduction.term.getType()))
    return result;
  Tuple rights = listNarrower(result.sides[1]);
  for (Value left : listNarrower(result.sides[0]))
    for (Value right : rights)
      if (left.getType() == right.getType() && fitsTile(left.getType()) &&
          (left.getType().isF64() || !reduction.term.getType().isF64())) {
        result.sides[0] = left;
        result.sides[1] = right;
        result.element = left.getType();
      }
  return result;
}

int64_t offload::findBlock(const Fusion &fusion, Value value, int axis) {
  int64_t block = 0;
  for (Value source : fusion.getSlice(value)) {
    Operation *op = source.getDefiningOp();
    if (isa<ReadOp>(op) && (fusion.getAxes(source) & getAxes(axis)))
      return 1;
    if (!llvm::is_contained(fusion.getOperands(op), fusion.indices[axis]))
      continue;
    std::optional<int64_t> divisor;
    if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op))
      divisor = getConstantIntValue(op->getOperand(1));
    block = std::gcd(block, divisor.value_or(1));
  }
  return block;
}

/// The 8-bit float that `value` is a widening of, if any.
static Value findCode(Value value) {
  Value code = listNarrower(value).back();
  return isa<FloatType>(code.getType()) && fitsTile(code.getType()) &&
                 code.getType().getIntOrFloatBitWidth() == 8
             ? code
             : nullptr;
}

void Contraction::takeScales(const Fusion &fusion, int depth) {
  constexpr int64_t kLeastDepth = 32;
  Value codes[2], factors[2];
  for (unsigned side : {0, 1}) {
    codes[side] = findCode(sides[side]);
    auto product = peelFloatCasts(sides[side]).getDefiningOp<arith::MulFOp>();
    for (unsigned own = 0; product && !codes[side] && own < 2; ++own) {
      factors[side] = product.getOperand(1 - own);
      // In a narrower type, scaling would round each element.
      if (findBlock(fusion, factors[side], depth) % kLeastDepth == 0 &&
          factors[side].getType().isF32())
        codes[side] = findCode(product.getOperand(own));
    }
    if (!codes[side] || codes[side].getType() != codes[0].getType() ||
        fusion.getAxes(codes[side]) != fusion.getAxes(sides[side]))
      return;
  }
  if (element.isF64())
    return;
  llvm::copy(codes, sides);
  llvm::copy(factors, scales);
  element = codes[0].getType();
}

void offload::widenFactors(Fusion &fusion,
                           MutableArrayRef<Contraction> products,
                           Type element) {
  for (Contraction &product : products) {
    OpBuilder b(product.reduction->op);
    for (Value &side : product.sides) {
      side = arith::ExtFOp::create(b, side.getLoc(), element, side);
      fusion.add(side.getDefiningOp());
    }
    product.element = element;
  }
}

SmallVector<Contraction, 2> offload::findProducts(const Fusion &fusion) {
  SmallVector<Contraction, 2> products;
  for (const Reduction &reduction : fusion.reductions) {
    std::optional<Contraction> product = Contraction::match(fusion, reduction);
    if (!product || !product->element || products.size() == kMostProducts)
      return {};
    for (Value source : fusion.getSlice(product->sides))
      if (fusion.findReduction(source.getDefiningOp()))
        return {};
    products.push_back(*product);
  }
  if (products.size() < 2)
    return products;
  Contraction &first = products.front();
  auto matchesFirst = [&](const Contraction &other) {
    return first.sides[0] == other.sides[0] && first.own[0] == other.own[0] &&
           first.own[1] == other.own[1] &&
           first.reduction->loops == other.reduction->loops;
  };
  for (unsigned turn = 0; turn < 2; ++turn, first.swap())
    if (llvm::all_of(llvm::drop_begin(products), [&](Contraction &other) {
          return matchesFirst(other) || (other.swap(), matchesFirst(other));
        }))
      return products;
  return {};
}
