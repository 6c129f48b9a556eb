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

def Lane_DescriptorOpInterface : OpInterface<"DescriptorOpInterface"> {
  let cppNamespace = "::mlir::lane";
  let description = [{
    An op that makes a `!lane.descriptor`. A load or a store through it takes one
    index for each dimension of its source.
  }];
  let methods = [
    InterfaceMethod<"The memref that tiles are cut from.",
      "::mlir::TypedValue<::mlir::MemRefType>", "getSource">,
    InterfaceMethod<"The same, to change.", "::mlir::OpOperand &", "getSourceMutable">,
    InterfaceMethod<"A size for each `?` of the result.",
      "::mlir::OperandRange", "getSizes">,
    InterfaceMethod<"The same, to change.",
      "::mlir::MutableOperandRange", "getSizesMutable">,
    InterfaceMethod<"The workgroups that load the same tile; null for one.",
      "::mlir::Value", "getPeers">,
    InterfaceMethod<"The same, to change.",
      "::mlir::MutableOperandRange", "getPeersMutable">,
    InterfaceMethod<"The hint for the tile in workgroup memory.",
      "std::optional<::mlir::lane::TensorMapSwizzleKind>", "getSwizzle">,
    InterfaceMethod<"The hint for the L2 cache.",
      "::mlir::lane::TensorMapL2PromoKind", "getL2promo">,
    InterfaceMethod<"What a load gives past the edges.",
      "::mlir::lane::TensorMapOOBKind", "getOob">,
    InterfaceMethod<"How the channels of the source are interleaved.",
      "::mlir::lane::TensorMapInterleaveKind", "getInterleave", (ins), "",
      "return ::mlir::lane::TensorMapInterleaveKind::INTERLEAVE_NONE;">
  ];
  let extraClassDeclaration = [{
    /// The descriptor.
    operator ::mlir::Value() { return getOperation()->getResult(0); }
    ::mlir::lane::DescriptorType getType() {
      return ::llvm::cast<::mlir::lane::DescriptorType>(
          getOperation()->getResult(0).getType());
    }
  }];
}

#endif // LANEWISE_DIALECT_LANEINTERFACES_TD
