//===- CodeBuilder.h - Branches and loops from lambdas ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_CODEBUILDER_H
#define LANEWISE_LIB_SUPPORT_CODEBUILDER_H

#include "Support/Expression.h"

namespace mlir::lane {

/// Values that travel and are combined together.
using Tuple = SmallVector<Value, 2>;

/// Each region is in its place while its function builds it, so that function
/// may also insert before the op.
class CodeBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Expression of(Value value) { return Expression::ofUnsigned(*this, value); }
  Expression truth(bool value);
  Expression index(int64_t value);

  /// A branch, unless `condition` is a constant.
  void when(Value condition, function_ref<void()> onTrue,
            function_ref<void()> onFalse = nullptr);
  Tuple choose(Value condition, function_ref<Tuple()> onTrue,
               function_ref<Tuple()> onFalse);

  /// A loop that carries values, from `start` on.
  Tuple iterate(Value from, Value to, Value step, ValueRange start,
                function_ref<Tuple(Expression, Tuple)> body);
  /// A loop that runs at least once. `body` updates the values, and says
  /// whether to go on.
  Tuple repeat(ValueRange start, function_ref<Value(Tuple &)> body);
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_CODEBUILDER_H
