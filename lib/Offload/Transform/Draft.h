//===- Draft.h - Runs passes beside a script's payload ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TRANSFORM_DRAFT_H
#define LANEWISE_LIB_OFFLOAD_TRANSFORM_DRAFT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir {
class PassManager;
} // namespace mlir

namespace mlir::lane::offload {

/// Runs `passes` on a copy of `module` without its scripts and inner modules,
/// and takes over the symbols that have changed. So `rewriter` hears of each op
/// that goes, and a failure changes nothing. A symbol keeps its op if it can.
LogicalResult runOnDraft(PassManager &passes, ModuleOp module,
                         RewriterBase &rewriter);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_TRANSFORM_DRAFT_H
