//===- Thirds.h - Products of f32 on a matrix unit for bf16 -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_THIRDS_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_THIRDS_H

#include "Offload/Emit/TileCode.h"

namespace mlir::lane::offload {

/// Three tiles of bf16, the largest first. Their sum is exactly the operand
/// times a power of two, or else it is not finite.
using Thirds = std::array<Value, 3>;

/// The multiplies that a product of thirds takes.
constexpr unsigned kMultipliesOfThirds = 6;

/// Whether the matrix unit of `target` takes all values of bf16.
bool takesThirds(const Target &target);

/// `operand` is an accumulator of f32.
Thirds cutInThirds(KernelBuilder &b, Tiling tiling, Value operand);

/// Starts to add their product to `sum`, which must be zero.
Value multiplyThirds(KernelBuilder &b, const Thirds &lhs, const Thirds &rhs,
                     Value sum);

/// Adds an element of such a product to `total`.
Value addProductOfThirds(Expression total, Expression product);

/// Replaces the elements of `sum` that are not finite by those of `redo`, which
/// runs only if there are any. `counts` tells by row and column which matter.
Value repairSum(KernelBuilder &b, Tiling tiling, Value sum,
                function_ref<Expression(Expression, Expression)> counts,
                function_ref<Value()> redo);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_THIRDS_H
