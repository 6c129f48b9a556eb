//===- Shapes.h - Scalars and vectors, treated alike ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_SHAPES_H
#define LANEWISE_LIB_SUPPORT_SHAPES_H

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::lane {

/// Saturates, since a type may have any shape.
inline size_t countElements(Type type) {
  size_t count = 1;
  if (auto shaped = dyn_cast<ShapedType>(type))
    for (size_t size : shaped.getShape())
      count = llvm::SaturatingMultiply(count, size);
  return count;
}

/// `element`, in the shape of `type`.
inline Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

/// Where the element `number` is, counting in row-major order.
inline SmallVector<int64_t> getPosition(VectorType type, int64_t number) {
  return type.getRank() == 0
             ? SmallVector<int64_t>()
             : delinearize(number, computeStrides(type.getShape()));
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_SHAPES_H
