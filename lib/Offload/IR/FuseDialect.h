//===- FuseDialect.h - The dialect between the steps ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_IR_FUSEDIALECT_H
#define LANEWISE_LIB_OFFLOAD_IR_FUSEDIALECT_H

#include "lanewise/Dialect/LaneDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

#include "Offload/IR/FuseOpsDialect.h.inc"

#define GET_OP_CLASSES
#include "Offload/IR/FuseOps.h.inc"

namespace mlir::lane::offload {
using fuse::AxisOp;
using fuse::FusionOp;
using fuse::ReadOp;
using fuse::WriteOp;
} // namespace mlir::lane::offload

#endif // LANEWISE_LIB_OFFLOAD_IR_FUSEDIALECT_H
