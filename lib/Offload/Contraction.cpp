//===- Contraction.cpp - Sums of products in a formula --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Contraction.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

bool offload::fitsAccumulator(Type element) {
  return element.isSignlessIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth());
}

Type Contraction::getSumType() const {
  Builder b(element.getContext());
  return element.isInteger() ? Type(b.getI32Type()) : b.getF32Type();
}

/// `value`, and each narrower value that it is an exact widening of.
static Tuple listNarrower(Value value) {
  Tuple values = {value};
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()))
    values.push_back(value = value.getDefiningOp()->getOperand(0));
  return values;
}

std::optional<Contraction> Contraction::match(const Fusion &fusion,
                                              const Reduction &reduction) {
  if (!reduction.combiner || reduction.isSearch ||
      reduction.combiner->kind != AllReduceOperation::ADD)
    return std::nullopt;
  Operation *product = peelFloatCasts(reduction.term).getDefiningOp();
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
  if (!fitsAccumulator(reduction.term.getType()))
    return result;
  Tuple rights = listNarrower(result.sides[1]);
  for (Value left : listNarrower(result.sides[0]))
    for (Value right : rights)
      if (left.getType() == right.getType() && fitsTile(left.getType())) {
        result.sides[0] = left;
        result.sides[1] = right;
        result.element = left.getType();
      }
  return result;
}

SmallVector<Contraction, 2> offload::findProducts(const Fusion &fusion) {
  SmallVector<Contraction, 2> products;
  for (const Reduction &reduction : fusion.reductions) {
    std::optional<Contraction> product = Contraction::match(fusion, reduction);
    if (!product || !product->element || products.size() == 2)
      return {};
    for (Value source : fusion.getSlice(product->sides))
      if (fusion.findReduction(source.getDefiningOp()))
        return {};
    products.push_back(*product);
  }
  if (products.size() < 2)
    return products;
  for (unsigned turn = 0; turn < 4; ++turn) {
    if (products[0].sides[0] == products[1].sides[0] &&
        products[0].own[0] == products[1].own[0] &&
        products[0].own[1] == products[1].own[1] &&
        products[0].reduction->loops == products[1].reduction->loops)
      return products;
    products[turn % 2].swap();
  }
  return {};
}
