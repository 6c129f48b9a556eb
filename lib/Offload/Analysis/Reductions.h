//===- Reductions.h - Steps that may come in any order ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_ANALYSIS_REDUCTIONS_H
#define LANEWISE_LIB_OFFLOAD_ANALYSIS_REDUCTIONS_H

#include "Dialect/Kinds.h"
#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// How `op` combines its operands, if it is of a kind that may be reordered.
/// It may be null.
std::optional<Kind> findKind(Operation *op);
/// If `next` combines `old` with a term in such a way, that term.
Value findTerm(Value next, Value old);

/// The kind of a region that only combines its two arguments in such a way.
std::optional<Kind> findKind(Region &region);

Value combine(CodeBuilder &b, Kind kind, Value lhs, Value rhs,
              arith::FastMathFlagsAttr flags = {});
/// `type` may be a vector.
Value getIdentity(CodeBuilder &b, Kind kind, Type type);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_ANALYSIS_REDUCTIONS_H
