//===- Orders.h - Comparators that sort by a key ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_ORDERS_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_ORDERS_H

#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// A comparator that compares the same function of its two sides. Such a sort
/// can go by the digits of an unsigned *key*.
struct Order {
  static std::optional<Order> match(Region &comparator);

  /// What is compared of the left side.
  Value getCompared() const { return test->getOperand(side); }
  /// The key of such a value.
  Value encode(CodeBuilder &b, Value value) const;
  /// The value that has `key`, and whether it is the only one. Null if that
  /// cannot be told.
  std::pair<Value, Value> decode(CodeBuilder &b, Value key) const;

  Operation *test;
  /// The operand of `test` that belongs to the left side.
  unsigned side;
  bool isDescending, isUnsigned;
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_ORDERS_H
