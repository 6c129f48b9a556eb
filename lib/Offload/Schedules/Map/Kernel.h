//===- Kernel.h - Kernels whose threads work alone --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// How threads walk the places of a map.
struct Tour {
  explicit Tour(const Fusion &fusion);
  bool transposes() const { return axes.size() == 2; }

  /// The outermost first.
  SmallVector<int> order;
  /// Those that vectors run along: that along which the results
  /// are contiguous, and perhaps another along which some inputs are.
  SmallVector<int, 2> axes;
};

/// The elements of a vector, and the vectors of a thread.
struct MapPlan {
  unsigned width, repeats;
};
constexpr unsigned kMostRepeats = 8;

/// For vectors of up to `width`.
MapPlan planMap(const Fusion &fusion, const Tour &tour, unsigned width);

struct MapPart {
  const Fusion *fusion;
  Tour tour;
  MapPlan plan;
};
/// The sides of the block that each thread of a transpose takes.
std::array<unsigned, 2> measureBlock(HostBuilder &b, const MapPart &part);

/// Each thread computes a few results on its own, with any reductions in order.
void launchMap(KernelBuilder &b, StringRef name, ArrayRef<MapPart> parts);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H
