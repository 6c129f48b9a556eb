//===- Sort.h - Sorting and selection ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_SORT_H
#define LANEWISE_LIB_COLLECTIVES_SORT_H

#include "Collectives/Emitter.h"

namespace mlir::lane {

Tuple expandSort(Emitter &emitter, SortOp op);
Tuple expandTopK(Emitter &emitter, TopKOp op);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_SORT_H
