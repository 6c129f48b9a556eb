//===- Alignment.h - Copies operands into aligned rows ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H

#include "Offload/Schedules/Chooser.h"

namespace mlir::lane::offload {

/// Copies `input` into memory whose axes have that `order`, with rows that
/// start at lines of the cache. It stays as it is if it `maySuit`, and its own
/// rows run along the last of those and start at multiples of `bytes`.
void alignOperand(Chooser &b, Access &input, ArrayRef<int> order,
                  unsigned bytes, Value maySuit);

/// Lets `output` go to padded rows, if it is large and TMA surely cannot take
/// its own. Gives the source and the target of the copy that must then follow.
std::optional<std::array<Value, 2>> alignResult(Chooser &b, Access &output);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_ALIGNMENT_H
