//===- Model.h - How many threads share a row -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_MODEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_MODEL_H

#include "Offload/Schedules/Rows/Kernel.h"

namespace mlir::lane::offload {

constexpr unsigned kUsualThreads = 256, kMostThreads = 1024, kMostRows = 8;
/// Enough workgroups for each multiprocessor to keep the memory busy.
constexpr unsigned kResidentGroups = 4;

/// A size that is not known counts as large.
int64_t estimate(const Size &size);

/// For `rows` that lie side by side, of about `length` elements each.
RowPlan planAcross(const Fusion &fusion, int64_t rows, int64_t length,
                   Packet packet);

/// The most workgroups that can share a row of `fusion`.
unsigned countPeers(const Target &target, const Fusion &fusion);

/// Rows of `length` vectors stay in registers if they fit there.
RowPlan shareRows(const Target &target, int64_t length, Packet packet,
                  unsigned threads, unsigned peers);

/// For rows of up to `length` vectors.
RowPlan planAlong(const Target &target, const Fusion &fusion, int64_t length,
                  Packet packet, unsigned mostPeers);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_ROWS_MODEL_H
