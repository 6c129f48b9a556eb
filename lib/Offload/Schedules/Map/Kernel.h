//===- Kernel.h - Kernels of maps -------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H

#include "Offload/Schedules/Map/Staged.h"

namespace mlir::lane::offload {

/// How threads walk the places of a map.
struct Tour {
  explicit Tour(const Fusion &fusion);
  bool transposes() const { return axes.size() == 2; }

  /// The outermost first.
  SmallVector<int> order;
  /// Those that vectors run along: the last of `order`, along which the results
  /// are contiguous, and perhaps another along which some inputs are.
  SmallVector<int, 2> axes;
};

/// The elements of a vector, and the vectors of a thread. In a transpose, both
/// count along each of the two axes.
struct MapPlan {
  unsigned width, repeats;
};
constexpr unsigned kMostRepeats = 8;

struct MapPart {
  /// With the plan that suits vectors of up to `width`.
  MapPart(HostBuilder &b, const Fusion &fusion, unsigned width);
  bool transposes() const { return staged || tour.transposes(); }

  const Fusion *fusion;
  Tour tour;
  MapPlan plan;
  /// It takes the place of the plan.
  std::optional<StagedMap> staged;
};

/// Each thread computes a few results on its own, with any reductions in order.
void launchMap(KernelBuilder &b, StringRef name, ArrayRef<MapPart> parts);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MAP_KERNEL_H
