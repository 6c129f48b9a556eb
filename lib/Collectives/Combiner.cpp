//===- Combiner.cpp - The operator of a reduction or scan -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Combiner.h"

#include "Support/Words.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;

Combiner Combiner::withHeads(bool reverse) const {
  Combiner combiner = *this;
  combiner.heads = reverse;
  return combiner;
}

bool Combiner::isExactOn(const Target &target, Type element) const {
  if (!kind || !isFloatMinOrMax(*kind))
    return true;
  if (!element.isF32())
    return false;
  if (waives(FastMathFlags::nnan))
    return target.has(Feature::Shfl) || target.has(Feature::Dpp);
  // NVIDIA's f32 instructions order the zeros, and give one NaN for all.
  return target.has(skipsNaN(*kind) ? Feature::Shfl : Feature::MinMaxNaN);
}

bool Combiner::foldsMoves(Type type) const {
  if (!getKind())
    return false;
  return type.isF32() || type.isF16() ||
         (type.isInteger(32) && kind != Kind::MUL);
}

static Value pickNumber(Emitter &emitter, bool isMax, Value lhs, Value rhs,
                        FastMathFlags flags) {
  auto vector = dyn_cast<VectorType>(lhs.getType());
  if (!vector || vector.getRank() == 1)
    return emitter.getPrinter().pickNumber(emitter, isMax, lhs, rhs, flags);
  // LLVM's ops take vectors of one dimension only.
  Tuple elements;
  for (auto [a, b] : llvm::zip_equal(emitter.split(lhs), emitter.split(rhs)))
    elements.push_back(
        emitter.getPrinter().pickNumber(emitter, isMax, a, b, flags));
  return emitter.join(elements, vector);
}

Value Combiner::applyKind(Emitter &emitter, Kind kind, Value lhs,
                          Value rhs) const {
  // With `contract` or `reassoc`, LLVM could round differently in each lane.
  FastMathFlags flags = fastmath & (FastMathFlags::nnan | FastMathFlags::ninf |
                                    FastMathFlags::nsz);
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(lhs));
  if (isFloatMinOrMax(kind) && (skipsNaN(kind) || waives(FastMathFlags::nnan)))
    return pickNumber(emitter, isMax(kind), lhs, rhs, flags);
  switch (kind) {
  case Kind::ADD:
    return isFloat ? AddFOp::create(emitter, lhs, rhs, flags)
                   : emitter.make<AddIOp>(lhs, rhs);
  case Kind::MUL:
    return isFloat ? MulFOp::create(emitter, lhs, rhs, flags)
                   : emitter.make<MulIOp>(lhs, rhs);
  case Kind::MINUI:
    return emitter.make<MinUIOp>(lhs, rhs);
  case Kind::MINSI:
    return emitter.make<MinSIOp>(lhs, rhs);
  case Kind::MAXUI:
    return emitter.make<MaxUIOp>(lhs, rhs);
  case Kind::MAXSI:
    return emitter.make<MaxSIOp>(lhs, rhs);
  case Kind::AND:
    return emitter.make<AndIOp>(lhs, rhs);
  case Kind::OR:
    return emitter.make<OrIOp>(lhs, rhs);
  case Kind::XOR:
    return emitter.make<XOrIOp>(lhs, rhs);
  default:
    if (isMax(kind))
      return MaximumFOp::create(emitter, lhs, rhs, flags);
    return MinimumFOp::create(emitter, lhs, rhs, flags);
  }
}

Tuple Combiner::apply(Emitter &emitter, const Tuple &lhs,
                      const Tuple &rhs) const {
  size_t count = lhs.size() - (heads ? 1 : 0);
  Tuple results;
  if (kind) {
    for (size_t number = 0; number < count; ++number)
      results.push_back(applyKind(emitter, *kind, lhs[number], rhs[number]));
  } else {
    IRMapping mapping;
    mapping.map(body->getArguments().take_front(count), lhs);
    mapping.map(body->getArguments().drop_front(count), rhs);
    for (Operation &op : body->without_terminator())
      emitter.clone(op, mapping);
    for (Value result : body->getTerminator()->getOperands())
      results.push_back(mapping.lookupOrDefault(result));
  }
  if (!heads)
    return results;
  const Tuple &later = *heads ? lhs : rhs;
  results.push_back(lhs.back());
  results = emitter.select(later.back(), later, results);
  results.back() = emitter.make<OrIOp>(lhs.back(), rhs.back());
  return results;
}

Value lane::getIdentity(ValueBuilder &builder, Kind kind, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto floatType = dyn_cast<FloatType>(element)) {
    const llvm::fltSemantics &semantics = floatType.getFloatSemantics();
    bool negative = isMax(kind) && APFloat::semanticsHasSignedRepr(semantics);
    if (!isMinOrMax(kind))
      return builder.constant(type,
                              builder.getFloatAttr(element, kind == Kind::MUL));
    APFloat value = APFloat::semanticsHasInf(semantics)
                        ? APFloat::getInf(semantics, negative)
                        : APFloat::getLargest(semantics, negative);
    if (isMax(kind) && !negative)
      value = APFloat::getSmallest(semantics);
    return builder.constant(type, builder.getFloatAttr(element, value));
  }
  unsigned width = builder.getElementWidth(type);
  APInt value(width, kind == Kind::MUL);
  if (kind == Kind::AND || kind == Kind::MINUI)
    value = APInt::getAllOnes(width);
  else if (kind == Kind::MINSI)
    value = APInt::getSignedMaxValue(width);
  else if (kind == Kind::MAXSI)
    value = APInt::getSignedMinValue(width);
  return builder.fromBits(builder.constant(builder.getBitsType(type), value),
                          type);
}

Value lane::getNeutral(ValueBuilder &builder, Kind kind, Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (element && kind == Kind::ADD &&
      APFloat::semanticsHasSignedRepr(element.getFloatSemantics()))
    return builder.constant(type, builder.getFloatAttr(element, -0.0));
  if (element && skipsNaN(kind) &&
      APFloat::semanticsHasNaN(element.getFloatSemantics()))
    return builder.constant(
        type, builder.getFloatAttr(
                  element, APFloat::getQNaN(element.getFloatSemantics())));
  return getIdentity(builder, kind, type);
}

Tuple lane::formParts(ValueBuilder &builder, ValueRange values) {
  Tuple elements;
  for (Value value : values)
    llvm::append_range(elements, builder.split(value));
  Type type = elements.front().getType();
  unsigned width = builder.getElementWidth(type);
  if (elements.size() == 1 || (width != 16 && !type.isInteger(8)))
    return elements;
  unsigned count = kWordBits / width;
  elements.resize(llvm::alignTo(elements.size(), count), elements.back());
  Tuple parts;
  for (size_t first = 0; first < elements.size(); first += count)
    parts.push_back(builder.join(ArrayRef(elements).slice(first, count),
                                 VectorType::get(count, type)));
  return parts;
}

Tuple lane::joinParts(ValueBuilder &builder, ValueRange parts,
                      ValueRange like) {
  Tuple elements, values;
  for (Value part : parts)
    llvm::append_range(elements, builder.split(part));
  ArrayRef<Value> rest = elements;
  for (Type type : like.getTypes()) {
    values.push_back(builder.join(rest.take_front(countElements(type)), type));
    rest = rest.drop_front(countElements(type));
  }
  return values;
}

Value lane::matchFlag(Value value) {
  if (!isa<IntegerType>(value.getType()))
    return {};
  if (value.getType().isInteger(1))
    return value;
  if (auto extension = value.getDefiningOp<ExtUIOp>())
    return extension.getIn().getType().isInteger(1) ? extension.getIn()
                                                    : Value();
  auto select = value.getDefiningOp<SelectOp>();
  if (select && matchPattern(select.getTrueValue(), m_One()) &&
      matchPattern(select.getFalseValue(), m_Zero()))
    return select.getCondition();
  return {};
}
