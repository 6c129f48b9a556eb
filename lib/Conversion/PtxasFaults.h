//===- PtxasFaults.h - Ways around faults of ptxas --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_CONVERSION_PTXASFAULTS_H
#define LANEWISE_LIB_CONVERSION_PTXASFAULTS_H

#include "Support/ValueBuilder.h"

namespace mlir::lane {

/// The first PTX that has `mma.sync` of 8-bit floats.
constexpr StringLiteral kPtxOfFloats8 = "+ptx84";

/// The chips for data centres widen the 8-bit floats of `mma.sync` first, and
/// ptxas 13.0 takes the upper half of a constant word for 1 when it does. This
/// keeps it from knowing such `words`, in all code that those chips can run.
void hideFloats8(ValueBuilder &b, MutableArrayRef<Value> words);

/// The same for each such instruction that `kernel` holds as an NVVM op, a call
/// of an intrinsic or inline assembly.
void guardRawMultiplies(const Kernel &kernel);

} // namespace mlir::lane

#endif // LANEWISE_LIB_CONVERSION_PTXASFAULTS_H
