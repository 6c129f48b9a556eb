//===- Kernel.h - The kernel of a scan --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_KERNEL_H

// A workgroup takes a *tile* at a time: some rows, and a stretch of each. It
// reads each element once, and keeps it in a register until its total is known.

#include "Offload/Emit/KernelBuilder.h"

namespace mlir::lane::offload {

/// The axis that a fusion scans, and the others.
struct ScanAxes {
  explicit ScanAxes(const Fusion &fusion);

  /// The one that vectors run along.
  int getContiguous() const { return isAcross ? kept.back() : scanned; }

  int scanned;
  SmallVector<int> kept;
  /// Whether neighbouring rows lie side by side, and so get neighbouring
  /// threads.
  bool isAcross;
};

struct ScanPlan {
  unsigned getRows() const { return block / threads; }

  /// The elements of a vector.
  int64_t width = 1;
  /// The threads of a row, and of a workgroup.
  int64_t threads = 0, block = 0;
  /// The vectors of a thread in a tile.
  int64_t steps = 4;
  /// With 1, each tile has a workgroup of its own, which learns the totals of
  /// those before it. Otherwise a workgroup walks its rows.
  int64_t linked = 0;
};

void launchScan(KernelBuilder &b, const Fusion &fusion, const ScanPlan &plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_SCAN_KERNEL_H
