//===- Expression.h - Infix arithmetic on IR values -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_EXPRESSION_H
#define LANEWISE_LIB_SUPPORT_EXPRESSION_H

#include "Support/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::lane {

/// A float or integer, or a vector of them. Numbers take the type of the other
/// operand. Integers divide, shift and compare as signed, unless the left
/// operand comes from `ofUnsigned`. Ops on constants are folded.
class Expression {
public:
  Expression() = default;
  Expression(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  static Expression ofUnsigned(ImplicitLocOpBuilder &builder, Value value) {
    Expression result(builder, value);
    result.isSigned = false;
    return result;
  }

  operator Value() const { return value; }

  Expression of(Value other) const {
    Expression result = *this;
    result.value = other;
    return result;
  }
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Expression of(T number) const {
    Type element = getElementTypeOrSelf(value);
    TypedAttr attr =
        isFloat()
            ? TypedAttr(builder->getFloatAttr(element, double(number)))
            : builder->getIntegerAttr(
                  element,
                  APInt(64, int64_t(number)).sextOrTrunc(getWidth(element)));
    if (auto vector = dyn_cast<VectorType>(value.getType()))
      attr = DenseElementsAttr::get(vector, Attribute(attr));
    return of(arith::ConstantOp::create(*builder, attr));
  }

  template <typename OpT, typename... Operands>
  Expression apply(Operands... others) const {
    return of(builder->createOrFold<OpT>(value, Value(of(others))...));
  }

  /// Applies a cast to `element`, in this value's shape.
  template <typename OpT>
  Expression cast(Type element) const {
    return of(builder->createOrFold<OpT>(withElement(value.getType(), element),
                                         value));
  }
  /// Extends, truncates or casts between integers and indices.
  Expression resize(Type element) const {
    Type own = getElementTypeOrSelf(value);
    if (own == element)
      return *this;
    if (own.isIndex() || element.isIndex())
      return isSigned ? cast<arith::IndexCastOp>(element)
                      : cast<arith::IndexCastUIOp>(element);
    if (getWidth(element) < getWidth(own))
      return cast<arith::TruncIOp>(element);
    return isSigned ? cast<arith::ExtSIOp>(element)
                    : cast<arith::ExtUIOp>(element);
  }
  Expression toI32() const { return resize(builder->getI32Type()); }
  Expression toI64() const { return resize(builder->getI64Type()); }
  Expression toIndex() const { return resize(builder->getIndexType()); }
  Expression toBits() const {
    return cast<arith::BitcastOp>(builder->getI32Type());
  }
  Expression toFloat() const {
    return cast<arith::BitcastOp>(builder->getF32Type());
  }

  template <typename Signed, typename Unsigned, typename T>
  Expression applyBySign(T rhs) const {
    if (isSigned)
      return apply<Signed>(rhs);
    return apply<Unsigned>(rhs);
  }

#define LANEWISE_OPERATOR(SYMBOL, FLOAT, SIGNED, UNSIGNED)                     \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    if (isFloat())                                                             \
      return apply<arith::FLOAT>(rhs);                                         \
    return applyBySign<arith::SIGNED, arith::UNSIGNED>(rhs);                   \
  }
  LANEWISE_OPERATOR(+, AddFOp, AddIOp, AddIOp)
  LANEWISE_OPERATOR(-, SubFOp, SubIOp, SubIOp)
  LANEWISE_OPERATOR(*, MulFOp, MulIOp, MulIOp)
  LANEWISE_OPERATOR(/, DivFOp, DivSIOp, DivUIOp)
  LANEWISE_OPERATOR(%, RemFOp, RemSIOp, RemUIOp)
#undef LANEWISE_OPERATOR

#define LANEWISE_BITWISE(SYMBOL, SIGNED, UNSIGNED)                             \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    return applyBySign<arith::SIGNED, arith::UNSIGNED>(rhs);                   \
  }
  LANEWISE_BITWISE(&, AndIOp, AndIOp)
  LANEWISE_BITWISE(|, OrIOp, OrIOp)
  LANEWISE_BITWISE(^, XOrIOp, XOrIOp)
  LANEWISE_BITWISE(<<, ShLIOp, ShLIOp)
  LANEWISE_BITWISE(>>, ShRSIOp, ShRUIOp)
#undef LANEWISE_BITWISE

  /// For an `i1`.
  Expression operator!() const { return *this ^ 1; }

#define LANEWISE_COMPARISON(SYMBOL, FLOAT, SIGNED, UNSIGNED)                   \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    return compare(arith::CmpFPredicate::FLOAT,                                \
                   std::array{arith::CmpIPredicate::UNSIGNED,                  \
                              arith::CmpIPredicate::SIGNED}[isSigned],         \
                   of(rhs));                                                   \
  }
  LANEWISE_COMPARISON(==, OEQ, eq, eq)
  LANEWISE_COMPARISON(!=, UNE, ne, ne)
  LANEWISE_COMPARISON(<, OLT, slt, ult)
  LANEWISE_COMPARISON(>, OGT, sgt, ugt)
#undef LANEWISE_COMPARISON

  Expression abs() const { return apply<math::AbsFOp>(); }

  /// `*this * factor + addend`, rounded once.
  template <typename A, typename B>
  Expression fma(A factor, B addend) const {
    return apply<math::FmaOp>(factor, addend);
  }

  /// `other` where `condition` holds, and this value elsewhere.
  template <typename T>
  Expression unless(Expression condition, T other) const {
    return of(
        builder->createOrFold<arith::SelectOp>(condition, of(other), value));
  }

  /// The polynomial in this value with `coefficients`, the highest first.
  Expression polynomial(ArrayRef<double> coefficients) const {
    Expression sum = of(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = sum.fma(*this, coefficient);
    return sum;
  }

private:
  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(value)); }

  Expression compare(arith::CmpFPredicate ofFloats,
                     arith::CmpIPredicate ofIntegers, Value rhs) const {
    if (isFloat())
      return of(builder->createOrFold<arith::CmpFOp>(ofFloats, value, rhs));
    return of(builder->createOrFold<arith::CmpIOp>(ofIntegers, value, rhs));
  }

  static unsigned getWidth(Type integer) {
    return integer.isIndex() ? IndexType::kInternalStorageBitWidth
                             : integer.getIntOrFloatBitWidth();
  }

  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
  bool isSigned = true;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_EXPRESSION_H
