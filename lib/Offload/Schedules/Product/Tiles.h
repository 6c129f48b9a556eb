//===- Tiles.h - The groups that tile ops can compute -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_TILES_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_TILES_H

#include "Offload/Fuse/Grouping.h"

namespace mlir::lane::offload {

/// What the schedules that multiply tiles have in common.
class TileSchedule : public Schedule {
public:
  using Schedule::Schedule;

  Refusal admits(Joining &joining) const override;
  Refusal review(const Group &group) const override;
  bool hasTiles() const override { return true; }

protected:
  /// Whether tile ops can load and store all of `fusion`.
  /// Unless it `storesTiles`, its results may have any type.
  static Refusal checkAccesses(const Fusion &fusion, bool storesTiles = true);
};

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_PRODUCT_TILES_H
