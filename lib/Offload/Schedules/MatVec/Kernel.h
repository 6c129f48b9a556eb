//===- Kernel.h - Kernels for matrices times vectors ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H
#define LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H

#include "Offload/Schedules/MatVec/Plan.h"

namespace mlir::lane::offload {

/// For a plan with no `steps`, for one with some, and for one with `splits`.
void launchForEachVector(KernelBuilder &b, ArrayRef<Fusion> parts,
                         MatVecPlan plan);
void launchForAllVectors(KernelBuilder &b, ArrayRef<Fusion> parts,
                         MatVecPlan plan);
void launchForStagedVectors(KernelBuilder &b, ArrayRef<Fusion> parts,
                            MatVecPlan plan);

} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_SCHEDULES_MATVEC_KERNEL_H
