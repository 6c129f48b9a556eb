//===- Orders.cpp - Comparators that sort by a key ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Orders.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Whether `right` is of the right side what `left` is of the left one.
static bool mirrors(Block &body, Value left, Value right) {
  unsigned count = body.getNumArguments() / 2;
  SetVector<std::pair<Value, Value>> pairs;
  pairs.insert({left, right});
  for (size_t next = 0; next < pairs.size(); ++next) {
    auto [own, other] = pairs[next];
    auto result = dyn_cast<OpResult>(own), twin = dyn_cast<OpResult>(other);
    if (own.getParentBlock() != &body) {
      if (own != other)
        return false;
    } else if (!result) {
      unsigned number = cast<BlockArgument>(own).getArgNumber();
      if (number >= count || other != body.getArgument(number + count))
        return false;
    } else {
      Operation *op = result.getOwner();
      if (!twin || twin.getResultNumber() != result.getResultNumber() ||
          op->getNumRegions() != 0 ||
          !OperationEquivalence::isEquivalentTo(
              op, twin.getOwner(),
              [&](Value lhs, Value rhs) {
                return pairs.insert({lhs, rhs}), success();
              },
              nullptr, OperationEquivalence::IgnoreLocations))
        return false;
    }
  }
  return true;
}

std::optional<Order> Order::match(Region &comparator) {
  Block &body = comparator.front();
  Operation *test = body.back().getOperand(0).getDefiningOp();
  StringRef name;
  if (auto floats = dyn_cast_if_present<arith::CmpFOp>(test))
    name = stringifyEnum(floats.getPredicate());
  if (auto integers = dyn_cast_if_present<arith::CmpIOp>(test))
    name = stringifyEnum(integers.getPredicate());
  if (name.size() != 3 || !StringRef("lg").contains(name[1]) ||
      test->getBlock() != &body)
    return std::nullopt;
  Type type = test->getOperand(0).getType();
  if (!type.isIndex() && type.getIntOrFloatBitWidth() > 64)
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (mirrors(body, test->getOperand(side), test->getOperand(1 - side)))
      return Order{test, side, (name[1] == 'g') == (side == 0), name[0] == 'u'};
  return std::nullopt;
}

static bool isCommonFloat(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

static int64_t getSignBit(Value integer) {
  return llvm::minIntN(integer.getType().getIntOrFloatBitWidth());
}

/// Floats lie on both sides of the middle key, which both zeros share. Every
/// NaN has the last.
Value Order::encode(CodeBuilder &b, Value value) const {
  Type type = value.getType();
  Expression key = b.of(value);
  if (isa<FloatType>(type)) {
    if (!isCommonFloat(type))
      key = key.cast<arith::ExtFOp>(type = b.getF32Type());
    APInt infinity = APFloat::getInf(cast<FloatType>(type).getFloatSemantics())
                         .bitcastToAPInt();
    Expression bits = key.cast<arith::BitcastOp>(
                   b.getIntegerType(infinity.getBitWidth())),
               middle = bits.of(getSignBit(bits)),
               size = bits & ~getSignBit(bits);
    key = (middle - bits)
              .unless(bits < middle, bits)
              .unless(size > infinity.getZExtValue(), ~getSignBit(bits)) ^
          middle;
  } else {
    key = type.isIndex() ? key.toI64() : key;
    key = isUnsigned ? key : key ^ getSignBit(key);
  }
  return isDescending ? key ^ -1 : key;
}

std::pair<Value, Value> Order::decode(CodeBuilder &b, Value given) const {
  Type type = getCompared().getType();
  Expression key = isDescending ? b.of(given) ^ -1 : b.of(given),
             middle = key.of(getSignBit(key)), bits = key ^ middle;
  if (!isa<FloatType>(type))
    return {(isUnsigned ? key : bits).resize(type), b.truth(true)};
  if (!isCommonFloat(type))
    return {};
  Expression isNumber = key != -1;
  return {
      (middle - bits).unless(bits < middle, bits).cast<arith::BitcastOp>(type),
      (key != middle) & isNumber};
}
