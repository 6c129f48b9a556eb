//===- Expression.h - Infix arithmetic on IR values -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_MATH_EXPRESSION_H
#define LANEWISE_LIB_MATH_EXPRESSION_H

#include "Transforms/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::lane {

/// A float or integer, or a vector of them. Numbers take the type of the other
/// operand, and integers compare as signed.
class Expression {
public:
  Expression(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  operator Value() const { return value; }

  Expression of(Expression other) const { return other; }
  Expression of(double number) const {
    Type element = getElementTypeOrSelf(value);
    TypedAttr attr =
        isFloat()
            ? TypedAttr(builder->getFloatAttr(element, number))
            : builder->getIntegerAttr(
                  element, APInt(64, int64_t(number))
                               .sextOrTrunc(element.getIntOrFloatBitWidth()));
    if (auto vector = dyn_cast<VectorType>(value.getType()))
      attr = DenseElementsAttr::get(vector, Attribute(attr));
    return {*builder, arith::ConstantOp::create(*builder, attr)};
  }

  template <typename OpT, typename... Operands>
  Expression apply(Operands... others) const {
    return {*builder, OpT::create(*builder, value, Value(of(others))...)};
  }

  /// Applies a cast to `element`, in this value's shape.
  template <typename OpT>
  Expression cast(Type element) const {
    Type type = withElement(value.getType(), element);
    return {*builder, OpT::create(*builder, type, value)};
  }
  Expression toBits() const {
    return cast<arith::BitcastOp>(builder->getI32Type());
  }
  Expression toFloat() const {
    return cast<arith::BitcastOp>(builder->getF32Type());
  }

#define LANEWISE_ARITHMETIC(SYMBOL, FLOAT, INTEGER)                            \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    return isFloat() ? apply<arith::FLOAT>(rhs) : apply<arith::INTEGER>(rhs);  \
  }
  LANEWISE_ARITHMETIC(+, AddFOp, AddIOp)
  LANEWISE_ARITHMETIC(-, SubFOp, SubIOp)
  LANEWISE_ARITHMETIC(*, MulFOp, MulIOp)
  LANEWISE_ARITHMETIC(/, DivFOp, DivSIOp)
#undef LANEWISE_ARITHMETIC

#define LANEWISE_BITWISE(SYMBOL, INTEGER)                                      \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    return apply<arith::INTEGER>(rhs);                                         \
  }
  LANEWISE_BITWISE(&, AndIOp)
  LANEWISE_BITWISE(|, OrIOp)
  LANEWISE_BITWISE(<<, ShLIOp)
  LANEWISE_BITWISE(>>, ShRSIOp)
#undef LANEWISE_BITWISE

#define LANEWISE_COMPARISON(SYMBOL, FLOAT, INTEGER)                            \
  template <typename T>                                                        \
  Expression operator SYMBOL(T rhs) const {                                    \
    return compare(arith::CmpFPredicate::FLOAT, arith::CmpIPredicate::INTEGER, \
                   of(rhs));                                                   \
  }
  LANEWISE_COMPARISON(==, OEQ, eq)
  LANEWISE_COMPARISON(!=, UNE, ne)
  LANEWISE_COMPARISON(<, OLT, slt)
  LANEWISE_COMPARISON(>, OGT, sgt)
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
    return {*builder,
            arith::SelectOp::create(*builder, condition, of(other), value)};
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
      return {*builder, arith::CmpFOp::create(*builder, ofFloats, value, rhs)};
    return {*builder, arith::CmpIOp::create(*builder, ofIntegers, value, rhs)};
  }

  ImplicitLocOpBuilder *builder;
  Value value;
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_MATH_EXPRESSION_H
