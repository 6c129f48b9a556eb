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

/// Multiprocessors come in pairs, so a cluster of this size fits in any part of
/// a GPU that has clusters, and leaves none over.
constexpr unsigned kSafeCluster = 2;

/// What `lane.resident_clusters` usually gives on a whole GPU.
constexpr uint64_t getUsualClusters(uint64_t multiprocessors, uint64_t size) {
  return (size > kSafeCluster ? multiprocessors * 10 / 11 : multiprocessors) /
         size;
}

} // namespace mlir::lane

#endif // LANEWISE_LIB_TARGET_RATES_H
