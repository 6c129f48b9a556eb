//===- Casts.h - Floats that change their type ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_CASTS_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_CASTS_H

#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// Whether `op`, which may be null, has that flag of fast math.
bool saysContract(Operation *op);
/// What `value` was before the changes of its float type that keep its number.
/// A rounding counts as one only if it and its widening both say `contract`.
Value peelFloatCasts(Value value);
/// What `value` was before any changes of its float type. That is another
/// number, so a caller may learn from it, but not compute with it instead.
Value peelRoundings(Value value);
inline bool isRounded(Value value) {
  return peelFloatCasts(value) != peelRoundings(value);
}

/// The constant that `value` is, if it is a float.
std::optional<double> findNumber(Value value);
/// The op that makes `value`, if it multiplies an f32 by a power of 2 that is
/// at most 1, and not tiny.
arith::MulFOp findExactScaling(Value value);
/// Whether `op` is a `truncf` that rounds as the matrix kernels do.
bool roundsToNearest(Operation *op);

/// Floats of under 32 bits are combined as f32.
Type widenFloat(Type type);
/// Converts floats or truncates integers, in the shape of `value`.
Value convertTo(CodeBuilder &b, Value value, Type element);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_CASTS_H
