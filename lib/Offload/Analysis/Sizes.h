//===- Sizes.h - Dynamic sizes, as products of symbols ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Front ends compute each size afresh, often through long chains of integer
// arithmetic. Written as products of a few symbols, two sizes can be compared
// and divided. That tells which reshapes cancel, which dimensions lie one after
// the other in memory, and which accesses are aligned.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_SIZES_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_SIZES_H

#include "Support/CodeBuilder.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::lane::offload {

/// A number times some symbols.
struct Size {
  Size(int64_t factor = 1) : factor(factor) {}

  std::optional<int64_t> getConstant() const {
    return symbols.empty() ? std::optional(factor) : std::nullopt;
  }
  /// As a type spells it.
  int64_t getStatic() const {
    return getConstant().value_or(ShapedType::kDynamic);
  }
  bool isMultipleOf(int64_t number) const { return factor % number == 0; }

  Size operator*(const Size &other) const;
  /// The quotient, if there is one for all values of the symbols.
  std::optional<Size> divide(const Size &divisor) const;
  bool operator==(const Size &other) const {
    return factor == other.factor && symbols == other.symbols;
  }
  bool operator!=(const Size &other) const { return !(*this == other); }
  bool operator<(const Size &other) const {
    return std::tie(symbols, factor) < std::tie(other.symbols, other.factor);
  }

  int64_t factor;
  /// Sorted, with repeats. Empty if the factor is 0.
  SmallVector<unsigned, 2> symbols;
};

using Shape = SmallVector<Size, 4>;

Size multiply(ArrayRef<Size> sizes);
/// A guess that orders sizes rightly, as a rule.
double guess(const Size &size);
SmallVector<int64_t> getStaticShape(ArrayRef<Size> shape);

/// The sizes of one function.
class Sizes {
public:
  Sizes() = default;
  /// Knows the equalities that `function` asserts first of all.
  explicit Sizes(FunctionOpInterface function);

  /// Of an integer.
  Size of(OpFoldResult number);
  /// Of a tensor or memref.
  Size of(Value shaped, unsigned dimension);
  Shape getShape(Value shaped);
  /// The value of an `i1` that compares sizes, if it is always the same.
  std::optional<bool> decide(Value condition);

  /// Whether only the shapes of the function's arguments enter `size`.
  bool isOfArguments(const Size &size) const;
  /// Notes an equality of two such sizes, which the function asserts first of
  /// all.
  void equate(const Size &lhs, const Size &rhs);
  /// `size`, in the light of the equalities that were noted since.
  Size update(const Size &size);
  /// Must be called once ops may have been erased.
  void forget() { known.clear(); }

  Expression build(CodeBuilder &b, const Size &size) const;
  OpFoldResult buildMixed(CodeBuilder &b, const Size &size) const;
  SmallVector<OpFoldResult> buildMixed(CodeBuilder &b,
                                       ArrayRef<Size> shape) const;
  /// May build a new symbol. The sum keeps the factor that both terms share.
  Size add(CodeBuilder &b, const Size &lhs, const Size &rhs);

private:
  /// A dimension of a shaped value, or with -1 an integer.
  using Symbol = std::pair<Value, int>;

  Size get(Symbol symbol);
  std::optional<Size> analyse(Operation *op);
  std::optional<Size> analyse(AffineExpr expr, ValueRange operands,
                              unsigned dimensions);
  std::optional<Size> findDimension(Operation *op, unsigned dimension);
  bool isNonNegative(const Size &size) const;

  SmallVector<Symbol> symbols;
  DenseMap<Symbol, unsigned> numbers;
  DenseMap<unsigned, Size> facts;
  DenseMap<Symbol, Size> known;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_SIZES_H
