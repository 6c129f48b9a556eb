//===- UpstreamTarget.h - Targets as upstream attributes --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_BACKEND_UPSTREAMTARGET_H
#define LANEWISE_LIB_BACKEND_UPSTREAMTARGET_H

#include "lanewise/Target/Target.h"
#include "mlir/IR/Location.h"

namespace mlir::lane {

/// The `#nvvm.target` or `#rocdl.target` for `target`, with the other settings
/// of `attached` if that is given. Null for `generic`.
Attribute getUpstreamTarget(MLIRContext *context, const Target &target,
                            Attribute attached);

/// The chip that an `#nvvm.target` or `#rocdl.target` names, if it is one.
std::optional<Target> getAttachedChip(Attribute attached);

/// Warns of each setting of `attached` that would change the code in upstream's
/// compiler, but does not in ours.
void warnOfIgnoredSettings(Attribute attached, Location location);

/// Records `target` on the `gpu.module` around `op`, if that is within `root`,
/// for the rest of the pipeline.
void attachTarget(Operation *root, Operation *op, const Target &target);

} // namespace mlir::lane

#endif // LANEWISE_LIB_BACKEND_UPSTREAMTARGET_H
