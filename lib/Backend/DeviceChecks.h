//===- DeviceChecks.h - What would stop LLVM's back ends --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_DEVICECHECKS_H
#define LANEWISE_LIB_BACKEND_DEVICECHECKS_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/Operation.h"

namespace mlir::lane {

/// Reports each instruction in `module`, which is in the LLVM dialect, that
/// `target` lacks, and each name that it cannot spell. LLVM would abort on
/// these, and name no place.
LogicalResult checkDeviceCode(Operation *module, const Target &target);

/// Reports each kernel of `module` that declares more workgroup memory than
/// `target` has. LLVM lets that through for NVIDIA, and wraps around at 4 GiB
/// for AMD.
LogicalResult checkWorkgroupMemory(Operation *module, const Target &target);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_DEVICECHECKS_H
