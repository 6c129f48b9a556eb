//===- SmallIntegers.h - Cheap floats of quantized codes --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_EMIT_SMALLINTEGERS_H
#define LANEWISE_LIB_OFFLOAD_EMIT_SMALLINTEGERS_H

#include "Support/CodeBuilder.h"

namespace mlir::lane::offload {

/// NVIDIA converts an integer in the time of eight additions. Within `op`, this
/// puts each small one into the bits of a float instead, which takes two.
void convertSmallIntegersByBits(Operation *op);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_EMIT_SMALLINTEGERS_H
