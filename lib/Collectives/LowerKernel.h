//===- LowerKernel.h - Lowers the cross-lane ops of one kernel --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_LOWERKERNEL_H
#define LANEWISE_LIB_COLLECTIVES_LOWERKERNEL_H

#include "Collectives/Printer.h"
#include "Collectives/Stages.h"
#include "Collectives/Trace.h"

namespace mlir::lane {

/// The constant that a query of the target stands for.
TypedAttr answerTargetQuery(Operation *query, const Target &target);

CallerUse findCallerUse(const Kernel &kernel);

/// Replaces all that depends on the target in `kernel`. If `traces` is given,
/// it gains one for each op.
LogicalResult lowerKernel(const Kernel &kernel, const Printer &printer,
                          std::vector<Trace> *traces);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_LOWERKERNEL_H
