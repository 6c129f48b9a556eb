//===- Launches.h - The launches of each kernel -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_TILES_LAUNCHES_H
#define LANEWISE_LIB_TILES_LAUNCHES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::lane {

/// Finds them all in one walk.
class LaunchTable {
public:
  explicit LaunchTable(Operation *host);

  ArrayRef<gpu::LaunchFuncOp> lookup(Operation *kernel) const;

private:
  /// By the names of the module and of the kernel.
  DenseMap<std::pair<Attribute, Attribute>, SmallVector<gpu::LaunchFuncOp, 1>>
      launches;
};

/// As that of Steps.h, for a host whose kernels are lowered in several parts.
void adjustLaunches(Operation *kernels, const LaunchTable &table);

} // namespace mlir::lane

#endif // LANEWISE_LIB_TILES_LAUNCHES_H
