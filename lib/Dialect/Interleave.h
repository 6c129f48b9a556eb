//===- Interleave.h - Channels that lie in slices ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_INTERLEAVE_H
#define LANEWISE_LIB_DIALECT_INTERLEAVE_H

#include "lanewise/Dialect/LaneOps.h"

namespace mlir::lane {

/// The bytes in the last dimension of an interleaved memref, and 0 for others.
inline unsigned getSliceBytes(DescriptorOpInterface op) {
  auto code = unsigned(op.getInterleave());
  return code == 0 ? 0 : 8U << code;
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_INTERLEAVE_H
