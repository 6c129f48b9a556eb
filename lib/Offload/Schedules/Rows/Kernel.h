//===- Kernel.h - A kernel that reduces rows --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row is all the elements that go into one result, along whichever axes they
// lie. A reduction whose terms use the result of another belongs to a later
// *stage*: a softmax has two.
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_KERNEL_H

#include "Offload/Emit/Point.h"
#include "Offload/Schedules/Rows/Partials.h"

#include <deque>

namespace mlir::lane::offload {

struct RowPlan {
  std::string describe() const;
  unsigned getSharers() const { return threads * peers; }
  unsigned getRowsOfWorkgroup() const { return block / threads * rows; }

  /// Whether neighbouring threads take neighbouring rows, because those are
  /// contiguous. Otherwise they take neighbouring parts of one row.
  bool isAcross;
  Packet packet;
  /// The threads of a row, and of a workgroup.
  unsigned threads, block;
  /// The vectors that a thread holds through all stages. With 0, each stage
  /// reads the row again.
  unsigned held = 0;
  /// The workgroups that share each row, with `threads` each.
  unsigned peers = 1;
  /// The short rows that a thread holds at once, so that enough of its loads
  /// are in flight.
  unsigned rows = 1;
};

/// The reductions of each stage.
using Stages = SmallVector<SmallVector<const Reduction *>>;
Stages findStages(const Fusion &fusion);

/// The axes that `fusion` keeps and those that it reduces, each with the one
/// last along which its largest input is contiguous.
struct RowAxes {
  explicit RowAxes(const Fusion &fusion);

  SmallVector<int> kept, reduced;
  bool isAcross;
};

/// Launches one kernel. With `partials`, it takes the stages before `stage`
/// from those, and leaves its own there. The kernel after the last stage, or
/// else the only one, computes the results.
void launchRowKernel(KernelBuilder &b, const Fusion &fusion,
                     const RowAxes &axes, const RowPlan &schedule,
                     const Partials *partials = nullptr, size_t stage = 0);

/// Launches a kernel whose workgroups each walk many rows, and on the way sum
/// the terms of `columns` for each place of a row. Those go to `partials`.
void launchRowsWithColumns(KernelBuilder &b, const Fusion &fusion,
                           const RowAxes &axes, const RowPlan &schedule,
                           const Fusion &columns, const Partials &partials);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_KERNEL_H
