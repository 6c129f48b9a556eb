//===- Spelling.h - Finds misspelled attributes -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PIPELINES_SPELLING_H
#define LANEWISE_LIB_PIPELINES_SPELLING_H

#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Reports each attribute in `root` whose name nearly is one that Lanewise
/// reads. MLIR lets any op carry any attribute, so it would just be dropped.
LogicalResult checkSpelling(Operation *root);

} // namespace mlir::lane

#endif // LANEWISE_LIB_PIPELINES_SPELLING_H
