//===- LaneAttributes.td - Attributes of the lane dialect --*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEATTRIBUTES_TD
#define LANEWISE_DIALECT_LANEATTRIBUTES_TD

include "lanewise/Dialect/LaneBase.td"
include "lanewise/Dialect/LaneEnums.td"
include "mlir/IR/AttrTypeBase.td"

class Lane_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<Lane_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def Lane_AddressSpaceAttr
    : Lane_EnumAttr<Lane_AddressSpace, "address_space">;
def Lane_AllReduceOperationAttr
    : Lane_EnumAttr<Lane_AllReduceOperation, "all_reduce_op">;
def Lane_CompilationTargetAttr
    : Lane_EnumAttr<Lane_CompilationTarget, "compilation_target">;
def Lane_DimensionAttr
    : Lane_EnumAttr<Lane_Dimension, "dim">;
def Lane_Prune2To4SpMatFlagAttr
    : Lane_EnumAttr<Lane_Prune2To4SpMatFlag, "prune_2to4_spmat_flag">;
def Lane_ShuffleModeAttr
    : Lane_EnumAttr<Lane_ShuffleMode, "shuffle_mode">;
def Lane_SpGEMMWorkEstimationOrComputeKindAttr
    : Lane_EnumAttr<Lane_SpGEMMWorkEstimationOrComputeKind, "spgemm_work_estimation_or_compute_kind"> {
  let description = [{
    No op takes this attribute: a 2:4 product has only one phase. It exists as
    the twin of the `gpu` dialect's, to which lowering converts it.
  }];
}
def Lane_TransposeModeAttr
    : Lane_EnumAttr<Lane_TransposeMode, "mat_transpose_mode"> {
  let description = [{
    `lane.mma` takes one for each operand. A sparse A cannot be transposed.
  }];
}
def Lane_MMAElementwiseOpAttr
    : Lane_EnumAttr<Lane_MMAElementwiseOp, "mma_element_wise">;
def Lane_MappingIdAttr
    : Lane_EnumAttr<Lane_MappingId, "mapping_id">;
def Lane_ProcessorAttr
    : Lane_EnumAttr<Lane_Processor, "processor">;
def Lane_TensorMapInterleaveKindAttr
    : Lane_EnumAttr<Lane_TensorMapInterleaveKind, "interleave"> {
  let description = [{
    On `lane.descriptor`, the bytes of channels that lie together in its memref.
  }];
}
def Lane_TensorMapL2PromoKindAttr
    : Lane_EnumAttr<Lane_TensorMapL2PromoKind, "l2promo">;
def Lane_TensorMapOOBKindAttr
    : Lane_EnumAttr<Lane_TensorMapOOBKind, "oob">;
def Lane_TensorMapSwizzleKindAttr
    : Lane_EnumAttr<Lane_TensorMapSwizzleKind, "swizzle">;
def Lane_LayoutAttr
    : Lane_EnumAttr<Lane_Layout, "layout">;
def Lane_MajorAttr
    : Lane_EnumAttr<Lane_Major, "major">;
def Lane_MatrixOperandAttr
    : Lane_EnumAttr<Lane_MatrixOperand, "operand">;
def Lane_MatrixDimAttr
    : Lane_EnumAttr<Lane_MatrixDim, "matrix_dim">;
def Lane_TargetPropertyAttr
    : Lane_EnumAttr<Lane_TargetProperty, "target_property">;
def Lane_DppControlAttr
    : Lane_EnumAttr<Lane_DppControl, "dpp_control">;

def Lane_ClusterAttr : AttrDef<Lane_Dialect, "Cluster"> {
  let mnemonic = "cluster";
  let summary = "A group of lanes within a subgroup";
  let description = [{
    `size` lanes that are `stride` apart, as on `gpu.subgroup_reduce`.
  }];
  let parameters = (ins "unsigned":$size,
                        DefaultValuedParameter<"unsigned", "1">:$stride);
  let assemblyFormat = "`(` `size` `=` $size (`,` `stride` `=` $stride^)? `)`";
  let genVerifyDecl = 1;
}

def Lane_TargetAttr : AttrDef<Lane_Dialect, "Target"> {
  let mnemonic = "target";
  let summary = "The chip that code is compiled for";
  let description = [{
    Stands as `lane.target` on a module, `gpu.module` or function; the nearest
    wins. `wave` defaults to the chip's first wave size.

    ```mlir
    module attributes {lane.target = #lane.target<"gfx1100", wave = 64>} {}
    ```
  }];
  let parameters = (ins StringRefParameter<"chip name">:$chip,
                        DefaultValuedParameter<"unsigned", "0",
                            "wave size, or 0 for the default">:$wave);
  let assemblyFormat = "`<` $chip (`,` `wave` `=` $wave^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    Target getTarget() const;
  }];
}

#endif // LANEWISE_DIALECT_LANEATTRIBUTES_TD
