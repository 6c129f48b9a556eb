//===- TileElements.h - What a tile can hold --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_TILEELEMENTS_H
#define LANEWISE_LIB_DIALECT_TILEELEMENTS_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::lane {

inline bool fitsTile(Type element) {
  return element.isSignlessInteger(8) ||
         isa<Float64Type, Float32Type, Float16Type, BFloat16Type,
             Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType,
             Float8E5M2FNUZType>(element);
}

/// Tiles of the further types are only read back, as packed codes are.
inline bool fitsRing(Type element) {
  return fitsTile(element) || element.isSignlessInteger(16) ||
         element.isSignlessInteger(32);
}

inline bool fitsAccumulator(Type element) {
  return element.isF64() ||
         (element.isSignlessIntOrFloat() &&
          llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth()));
}

/// What the products of `element` are added in.
inline Type getSumType(Type element) {
  if (element.isInteger())
    return IntegerType::get(element.getContext(), 32);
  return element.isF64() ? element : Float32Type::get(element.getContext());
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_TILEELEMENTS_H
