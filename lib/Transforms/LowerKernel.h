//===- LowerKernel.h - Lowers the cross-lane ops of one kernel --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TRANSFORMS_LOWERKERNEL_H
#define LANEWISE_LIB_TRANSFORMS_LOWERKERNEL_H

#include "Transforms/Printer.h"
#include "Transforms/Trace.h"

namespace mlir::lane {

/// Whether lowering `op` needs to see the control flow around calls to its
/// function.
bool dependsOnCallers(Operation *op, const Target &target);

/// Replaces all that depends on the target in `kernel`. `root` is the op that
/// the pass may change. If `traces` is given, it gains one for each op.
LogicalResult lowerKernel(const Kernel &kernel, const Printer &printer,
                          Operation *root, std::vector<Trace> *traces);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TRANSFORMS_LOWERKERNEL_H
