//===- LaneOps.h - The lane ops ---------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEOPS_H
#define LANEWISE_DIALECT_LANEOPS_H

#include "lanewise/Dialect/LaneDialect.h"
#include "lanewise/Target/Cluster.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::lane {

/// The set of lanes that run the current op. Every cross-lane op reads it.
struct ActiveLanesResource : SideEffects::Resource::Base<ActiveLanesResource> {
  StringRef getName() final { return "ActiveLanes"; }
};

} // namespace mlir::lane

#include "lanewise/Dialect/LaneInterfaces.h.inc"

#define GET_OP_CLASSES
#include "lanewise/Dialect/LaneOps.h.inc"

#endif // LANEWISE_DIALECT_LANEOPS_H
