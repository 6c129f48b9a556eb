//===- LaneOps.td - All lane ops ---------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEOPS_TD
#define LANEWISE_DIALECT_LANEOPS_TD

include "lanewise/Dialect/LaneAtomicOps.td"
include "lanewise/Dialect/LaneCollectiveOps.td"
include "lanewise/Dialect/LaneHostOps.td"
include "lanewise/Dialect/LaneMoveOps.td"
include "lanewise/Dialect/LaneQueryOps.td"
include "lanewise/Dialect/LaneTensorOps.td"
include "lanewise/Dialect/LaneTileOps.td"

#endif // LANEWISE_DIALECT_LANEOPS_TD
