//===- Statistics.h - What each step leaves in the IR -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_SUPPORT_STATISTICS_H
#define LANEWISE_LIB_SUPPORT_STATISTICS_H

#include "mlir/Pass/Pass.h"

namespace mlir::lane {

/// Under `--mlir-pass-statistics`, prints what `step` has left in `root`.
/// MLIR's own report cannot: it leaves out the passes that another pass runs,
/// and in a release build of LLVM it is empty.
void reportStatistics(const Pass &step, Operation *root);

} // namespace mlir::lane

#endif // LANEWISE_LIB_SUPPORT_STATISTICS_H
