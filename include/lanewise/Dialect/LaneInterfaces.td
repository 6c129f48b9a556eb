//===- LaneInterfaces.td - Op interfaces -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEINTERFACES_TD
#define LANEWISE_DIALECT_LANEINTERFACES_TD

include "mlir/IR/Interfaces.td"

def Lane_CrossLaneOpInterface : OpInterface<"CrossLaneOpInterface"> {
  let cppNamespace = "::mlir::lane";
  let description = "An op that several lanes run together.";
  let methods = [
    InterfaceMethod<"The lanes that take part together, in a wave of this size.",
      "::mlir::lane::Cluster", "getLaneCluster", (ins "unsigned":$waveSize), "",
      [{
        ClusterAttr cluster = $_op.getClusterAttr();
        return cluster ? Cluster{cluster.getSize(), cluster.getStride()}
                       : Cluster{waveSize, 1};
      }]>,
    InterfaceMethod<"Whether any pattern of lanes may be absent.",
      "bool", "getPartial", (ins), "", "return false;">,
    InterfaceMethod<"Whether the op spans the workgroup.",
      "bool", "getWorkgroup", (ins), "", "return false;">
  ];
}

def Lane_TileOpInterface : OpInterface<"TileOpInterface"> {
  let cppNamespace = "::mlir::lane";
  let description = [{
    An op on tiles or accumulators. All threads of a workgroup run it together,
    with the same operands.
  }];
}

#endif // LANEWISE_DIALECT_LANEINTERFACES_TD
