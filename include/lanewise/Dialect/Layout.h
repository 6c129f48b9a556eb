//===- Layout.h - Layouts of memref types -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LAYOUT_H
#define LANEWISE_DIALECT_LAYOUT_H

#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/IR/BuiltinTypes.h"

#include <optional>

namespace mlir::lane {

/// Checks that one of the last two dimensions of `type` can be contiguous.
LogicalResult verifyHasLayout(function_ref<InFlightDiagnostic()> emitError,
                              MemRefType type);

/// The layout of `type` by the rule of `lane.is_layout`. Empty if it has none,
/// or if only its run-time strides can tell.
std::optional<Layout> getLayout(MemRefType type);

/// Whether `type` has `layout`. Empty if only its run-time strides can tell.
std::optional<bool> hasLayout(MemRefType type, Layout layout);

/// The major mode, for wgmma and tcgen05, of an A[M,K] or B[N,K] operand.
Major getMajor(Layout layout);
std::optional<Major> getMajor(MemRefType type);

/// The layout in which `dim` of `operand` is contiguous. Empty if the operand
/// has no such dimension.
std::optional<Layout> getLayoutWithMajor(MatrixDim dim, MatrixOperand operand);

/// Whether `dim` is contiguous in an `operand` of this type, as `lane.is_major`
/// answers. Empty if only its run-time strides can tell.
std::optional<bool> isMajor(MatrixDim dim, MatrixOperand operand,
                            MemRefType type);

} // namespace mlir::lane

#endif // LANEWISE_DIALECT_LAYOUT_H
