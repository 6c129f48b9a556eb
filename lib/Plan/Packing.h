//===- Packing.h - Buffers that share memory over time ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_PLAN_PACKING_H
#define LANEWISE_LIB_PLAN_PACKING_H

#include "llvm/ADT/ArrayRef.h"

namespace mlir::lane::plan {

struct Buffer {
  unsigned size, alignment;
  /// The first and the last moment at which it is in use.
  unsigned first = 0, last = ~0U;
  unsigned offset = 0;
};

/// Gives each buffer, in order, the lowest offset that is free for all its
/// life. Returns the size of the whole.
unsigned pack(llvm::MutableArrayRef<Buffer> buffers);

} // namespace mlir::lane::plan

#endif // LANEWISE_LIB_PLAN_PACKING_H
