//===- Scan.h - Scans within a subgroup or workgroup ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_SCAN_H
#define LANEWISE_LIB_COLLECTIVES_SCAN_H

#include "Collectives/Workgroup.h"

namespace mlir::lane {

/// The results of `op`. `scratch` serves a scan of the workgroup.
Tuple expandScan(Emitter &emitter, ScanOp op, Scratch &scratch);

/// The inclusive scan of `values` in a complete cluster.
Tuple scanTuple(Emitter &emitter, const Combiner &combiner, const Tuple &values,
                bool reverse);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_SCAN_H
