//===- Batching.h - Finds ops that can be lowered together ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_COLLECTIVES_BATCHING_H
#define LANEWISE_LIB_COLLECTIVES_BATCHING_H

#include "Support/Kernel.h"

namespace mlir::lane {

/// Finds later ops in the block of `first` that `joins` accepts and that depend
/// on none of the batch. Moves them next to each other, with `first` leading,
/// and what they need in front.
SmallVector<Operation *> gatherBatch(Operation *first,
                                     function_ref<bool(Operation *)> joins);

/// Reorders the ops in `[begin, end)` so that independent chains of cross-lane
/// instructions advance in step, each hiding the others' latency.
void interleave(Block::iterator begin, Block::iterator end);

} // namespace mlir::lane

#endif // LANEWISE_LIB_COLLECTIVES_BATCHING_H
