//===- Rates.h - How fast each chip is --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TARGET_RATES_H
#define LANEWISE_LIB_TARGET_RATES_H

#include "lanewise/Target/Target.h"

namespace mlir::lane {

/// Round figures for a common GPU with a chip, which only steer the choice of a
/// schedule. Rates are for a microsecond.
struct Rates {
  unsigned multiprocessors;
  /// Of one multiprocessor: 16-bit ones in the matrix unit, and plain f32 ones.
  double matrixMultiplyAdds, plainMultiplyAdds;
  /// Of the whole GPU.
  double memoryBytes, cacheBytes;
};

const Rates &getRates(const Target &target);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TARGET_RATES_H
