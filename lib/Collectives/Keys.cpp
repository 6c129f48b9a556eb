//===- Keys.cpp - Floats as integers that keep their order ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Keys.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

static const llvm::fltSemantics &getSemantics(Type type) {
  return cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics();
}

/// Flips the magnitude of negative floats. It is its own inverse.
static Value flipNegatives(ValueBuilder &builder, Value bits, Type floatType) {
  unsigned width = builder.getElementWidth(bits.getType());
  if (!APFloat::semanticsHasSignedRepr(getSemantics(floatType)))
    return builder.make<XOrIOp>(
        bits, builder.constant(bits.getType(), APInt::getSignMask(width)));
  Value magnitude =
      builder.constant(bits.getType(), APInt::getSignedMaxValue(width));
  Value sign = builder.make<ShRSIOp>(bits, width - 1);
  return builder.make<XOrIOp>(bits, builder.make<AndIOp>(sign, magnitude));
}

Value lane::toTotalOrder(ValueBuilder &builder, Value value) {
  return flipNegatives(builder, builder.toBits(value), value.getType());
}

Value lane::fromTotalOrder(ValueBuilder &builder, Value key, Type type) {
  return builder.fromBits(flipNegatives(builder, key, type), type);
}

Keys::Keys(Kind kind, Type element, bool hasNaNs, bool nansTie)
    : kind(kind), element(element) {
  if (!isFloatMinOrMax(kind) || !hasNaNs ||
      !APFloat::semanticsHasNaN(getSemantics(element)))
    return;
  const llvm::fltSemantics &semantics = getSemantics(element);
  nansAreLowest = isMax(kind) == skipsNaN(kind);
  widens = !APFloat::semanticsHasInf(semantics);
  nans = nansTie || widens ? NaNs::Replaced : NaNs::Rotated;
  if (nans != NaNs::Rotated)
    return;
  APInt infinity = APFloat::getInf(semantics).bitcastToAPInt();
  rotation = APInt::getSignedMaxValue(infinity.getBitWidth()) - infinity;
  if (!nansAreLowest)
    rotation.negate();
}

Kind Keys::getKind() const {
  if (!isFloatMinOrMax(kind))
    return kind;
  return isMax(kind) ? Kind::MAXSI : Kind::MINSI;
}

APInt Keys::getNaNKey(unsigned width) const {
  return nansAreLowest ? APInt::getSignedMinValue(width)
                       : APInt::getSignedMaxValue(width);
}

/// Narrow floats are tested by their bits, as LLVM cannot compare them.
Value Keys::isNaN(ValueBuilder &builder, Value value) const {
  const llvm::fltSemantics &semantics = getSemantics(element);
  unsigned width = element.getIntOrFloatBitWidth();
  if (width >= 32)
    return CmpFOp::create(builder, CmpFPredicate::UNO, value, value);
  Value bits = builder.toBits(value);
  APInt nan = APFloat::getQNaN(semantics).bitcastToAPInt();
  if (nan.isNegative())
    return builder.compare(Predicate::eq, bits,
                           builder.constant(bits.getType(), nan));
  APFloat last =
      widens ? APFloat::getLargest(semantics) : APFloat::getInf(semantics);
  Value magnitude = builder.make<AndIOp>(bits, (int64_t(1) << (width - 1)) - 1);
  return builder.compare(
      Predicate::ugt, magnitude,
      builder.constant(bits.getType(), last.bitcastToAPInt()));
}

Value Keys::encode(ValueBuilder &builder, Value value) const {
  if (!isFloatMinOrMax(kind))
    return element.isIndex() ? builder.toBits(value) : value;
  if (isa<VectorType>(value.getType()))
    return builder.mapElements(value,
                               [&](Value one) { return encode(builder, one); });
  Value key = toTotalOrder(builder, value);
  if (nans == NaNs::Absent)
    return key;
  if (nans == NaNs::Rotated)
    return builder.make<AddIOp>(key, builder.constant(key.getType(), rotation));
  if (widens)
    key = builder.resize(key, builder.getI32Type(),
                         /*isSigned=*/true);
  Value nanKey = builder.constant(
      key.getType(), getNaNKey(builder.getElementWidth(key.getType())));
  return builder.select(isNaN(builder, value), nanKey, key);
}

Value Keys::decode(ValueBuilder &builder, Value key) const {
  Type type = withElement(key.getType(), element);
  if (!isFloatMinOrMax(kind))
    return element.isIndex() ? builder.fromBits(key, type) : key;
  if (isa<VectorType>(type))
    return builder.mapElements(key,
                               [&](Value one) { return decode(builder, one); });
  if (nans == NaNs::Rotated)
    key = builder.make<SubIOp>(key, builder.constant(key.getType(), rotation));
  if (!widens)
    return fromTotalOrder(builder, key, type);
  Type bitsType = builder.getBitsType(type);
  Value wasNaN = builder.compare(
      Predicate::eq, key, builder.constant(key.getType(), getNaNKey(32)));
  Value nan = builder.constant(
      bitsType, APFloat::getQNaN(getSemantics(element)).bitcastToAPInt());
  Value bits = flipNegatives(builder, builder.resize(key, bitsType), type);
  return builder.fromBits(builder.select(wasNaN, nan, bits), type);
}
