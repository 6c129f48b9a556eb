//===- Kernel.h - Windows that slide through registers ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_KERNEL_H

#include "Offload/Emit/KernelBuilder.h"
#include "Offload/Schedules/Window/Tiling.h"

namespace mlir::lane::offload {

struct Partials;

/// Whether threads can share the only reduction of `fusion`.
bool mayShareSums(const Fusion &fusion);
/// The workgroup memory through which they do.
int64_t countSharedBytes(const Target &target, const WindowTiling &tiling);

/// With `partials`, it leaves its totals there, and computes no results.
void launchWindowKernel(KernelBuilder &b, const WindowTiling &tiling,
                        const Partials *partials);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_WINDOW_KERNEL_H
