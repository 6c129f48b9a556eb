//===- Call.h - The numbers of one call of a function -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TUNING_CALL_H
#define LANEWISE_LIB_OFFLOAD_TUNING_CALL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::lane::offload {

/// Works out a function's integers from the shapes of its arguments.
class Call {
public:
  /// Each of `arguments` is as `96x512xf16` or `index=7`. Those that are
  /// missing at the end must have static sizes.
  LogicalResult bind(func::FuncOp function, ArrayRef<std::string> arguments);

  /// What the shapes do not tell, such as a number that is loaded, counts as 0.
  int64_t evaluate(Value number);

private:
  int64_t compute(OpResult number);

  DenseMap<Value, SmallVector<int64_t>> shapes;
  DenseMap<Value, int64_t> numbers;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_TUNING_CALL_H
