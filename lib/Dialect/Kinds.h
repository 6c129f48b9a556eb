//===- Kinds.h - Properties of the reduction kinds --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_KINDS_H
#define LANEWISE_LIB_DIALECT_KINDS_H

#include "lanewise/Dialect/LaneDialect.h"

namespace mlir::lane {

using Kind = AllReduceOperation;

inline bool isFloatMinOrMax(Kind kind) {
  return llvm::is_contained(
      {Kind::MINNUMF, Kind::MAXNUMF, Kind::MINIMUMF, Kind::MAXIMUMF}, kind);
}

inline bool isMax(Kind kind) {
  return llvm::is_contained(
      {Kind::MAXUI, Kind::MAXSI, Kind::MAXNUMF, Kind::MAXIMUMF}, kind);
}

inline bool isMinOrMax(Kind kind) {
  return isMax(kind) || isFloatMinOrMax(kind) || kind == Kind::MINUI ||
         kind == Kind::MINSI;
}

inline bool skipsNaN(Kind kind) {
  return kind == Kind::MINNUMF || kind == Kind::MAXNUMF;
}

inline bool isIdempotent(Kind kind) {
  return isMinOrMax(kind) || kind == Kind::AND || kind == Kind::OR;
}

/// Whether `kind` applies to floats, or to integers.
inline bool accepts(Kind kind, bool isFloat) {
  return kind == Kind::ADD || kind == Kind::MUL ||
         isFloatMinOrMax(kind) == isFloat;
}

/// Checks that `kind` can combine values of `type`.
LogicalResult verifyKind(Operation *op, AllReduceOperation kind, Type type);

/// Checks a region that takes `types` twice, and has no effects.
LogicalResult verifyPairRegion(Operation *op, Block &body, TypeRange types,
                               TypeRange yielded);

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_KINDS_H
