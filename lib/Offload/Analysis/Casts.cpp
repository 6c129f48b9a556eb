//===- Casts.cpp - Floats that change their type --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Casts.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Whether each value of the type of `from` is one of the type of `to`.
static bool isRepresentable(Value from, Value to) {
  auto getSemantics = [](Value value) -> const llvm::fltSemantics & {
    return cast<FloatType>(getElementTypeOrSelf(value)).getFloatSemantics();
  };
  return APFloat::isRepresentableBy(getSemantics(from), getSemantics(to));
}

bool offload::saysContract(Operation *op) {
  auto own = dyn_cast_if_present<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr flags = own ? own.getFastMathFlagsAttr() : nullptr;
  return flags &&
         bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::contract);
}

Value offload::peelFloatCasts(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::ExtFOp, arith::TruncFOp>(op))
    return value;
  Value source = op->getOperand(0);
  if (auto rounding = source.getDefiningOp<arith::TruncFOp>();
      isa<arith::ExtFOp>(op) && saysContract(op) && saysContract(rounding))
    source = rounding.getIn();
  source = peelFloatCasts(source);
  return isRepresentable(source, value) ? source : value;
}

Value offload::peelRoundings(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

std::optional<double> offload::findNumber(Value value) {
  APFloat number(0.0);
  if (!matchPattern(peelFloatCasts(value), m_ConstantFloat(&number)))
    return std::nullopt;
  bool isInexact = false;
  number.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  return number.convertToDouble();
}

arith::MulFOp offload::findExactScaling(Value value) {
  constexpr int kLeastExponent = -12;
  auto op = value.getDefiningOp<arith::MulFOp>();
  if (!op || !op.getType().isF32())
    return {};
  int exponent = APFloat(findNumber(op.getRhs()).value_or(0)).getExactLog2();
  return exponent >= kLeastExponent && exponent <= 0 ? op : nullptr;
}

bool offload::roundsToNearest(Operation *op) {
  auto rounding = dyn_cast_if_present<arith::TruncFOp>(op);
  return rounding && rounding.getRoundingmode().value_or(
                         arith::RoundingMode::to_nearest_even) ==
                         arith::RoundingMode::to_nearest_even;
}

Type offload::widenFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32
             ? Float32Type::get(type.getContext())
             : type;
}

Value offload::convertTo(CodeBuilder &b, Value value, Type element) {
  Type own = getElementTypeOrSelf(value);
  Expression number(b, value);
  if (own == element || !isa<FloatType>(element))
    return number.resize(element);
  unsigned from = own.getIntOrFloatBitWidth(),
           to = element.getIntOrFloatBitWidth();
  if (from == to)
    return convertTo(b, convertTo(b, value, b.getF32Type()), element);
  return from < to ? number.cast<arith::ExtFOp>(element)
                   : number.cast<arith::TruncFOp>(element);
}
