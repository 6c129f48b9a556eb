//===- LaneEnums.td - Enums of the lane dialect ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEENUMS_TD
#define LANEWISE_DIALECT_LANEENUMS_TD

include "mlir/IR/EnumAttr.td"

class Lane_I32Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::lane";
}

class Lane_I64Enum<string name, string summary, list<EnumCase> cases>
    : I64Enum<name, summary, cases> {
  let cppNamespace = "::mlir::lane";
}

// Twins of the enums of the gpu and nvgpu dialects: same values and spellings.

def Lane_AddressSpace : Lane_I32Enum<"AddressSpace",
    "Memory space of a memref", [
  I32EnumCase<"Global", 1, "global">,
  I32EnumCase<"Workgroup", 2, "workgroup">,
  I32EnumCase<"Private", 3, "private">
]>;

def Lane_AllReduceOperation : Lane_I32Enum<"AllReduceOperation",
    "Operator of a reduction or scan", [
  I32EnumCase<"ADD", 0, "add">,
  I32EnumCase<"MUL", 1, "mul">,
  I32EnumCase<"MINUI", 2, "minui">,
  I32EnumCase<"MINSI", 3, "minsi">,
  I32EnumCase<"MINNUMF", 4, "minnumf">,
  I32EnumCase<"MAXUI", 5, "maxui">,
  I32EnumCase<"MAXSI", 6, "maxsi">,
  I32EnumCase<"MAXNUMF", 7, "maxnumf">,
  I32EnumCase<"AND", 8, "and">,
  I32EnumCase<"OR", 9, "or">,
  I32EnumCase<"XOR", 10, "xor">,
  I32EnumCase<"MINIMUMF", 11, "minimumf">,
  I32EnumCase<"MAXIMUMF", 12, "maximumf">
]>;

def Lane_CompilationTarget : Lane_I32Enum<"CompilationTarget",
    "How far `lane-compile` takes device code", [
  I32EnumCase<"Offload", 1, "offload">,
  I32EnumCase<"Assembly", 2, "assembly">,
  I32EnumCase<"Binary", 3, "bin">,
  I32EnumCase<"Fatbin", 4, "fatbin">
]>;

def Lane_Dimension : Lane_I32Enum<"Dimension",
    "Dimension of a grid or workgroup", [
  I32EnumCase<"x", 0, "x">,
  I32EnumCase<"y", 1, "y">,
  I32EnumCase<"z", 2, "z">
]>;

def Lane_Prune2To4SpMatFlag : Lane_I32Enum<"Prune2To4SpMatFlag",
    "Pruning of a 2:4 sparse matrix", [
  I32EnumCase<"NONE", 0, "NONE">,
  I32EnumCase<"PRUNE_ONLY", 1, "PRUNE_ONLY">,
  I32EnumCase<"PRUNE_AND_CHECK", 2, "PRUNE_AND_CHECK">
]>;

def Lane_ShuffleMode : Lane_I32Enum<"ShuffleMode",
    "How a shuffle finds its source lane", [
  I32EnumCase<"XOR", 0, "xor">,
  I32EnumCase<"UP", 2, "up">,
  I32EnumCase<"DOWN", 1, "down">,
  I32EnumCase<"IDX", 3, "idx">
]>;

def Lane_SpGEMMWorkEstimationOrComputeKind : Lane_I32Enum<"SpGEMMWorkEstimationOrComputeKind",
    "Phase of a sparse matrix product", [
  I32EnumCase<"WORK_ESTIMATION", 0, "WORK_ESTIMATION">,
  I32EnumCase<"COMPUTE", 1, "COMPUTE">
]>;

def Lane_TransposeMode : Lane_I32Enum<"TransposeMode",
    "Transposition of a matrix operand", [
  I32EnumCase<"NON_TRANSPOSE", 0, "NON_TRANSPOSE">,
  I32EnumCase<"TRANSPOSE", 1, "TRANSPOSE">,
  I32EnumCase<"CONJUGATE_TRANSPOSE", 2, "CONJUGATE_TRANSPOSE">
]>;

def Lane_MMAElementwiseOp : Lane_I32Enum<"MMAElementwiseOp",
    "Elementwise operator on a matrix", [
  I32EnumCase<"ADDF", 0, "addf">,
  I32EnumCase<"MULF", 1, "mulf">,
  I32EnumCase<"SUBF", 2, "subf">,
  I32EnumCase<"MAXF", 3, "maxf">,
  I32EnumCase<"MINF", 4, "minf">,
  I32EnumCase<"DIVF", 5, "divf">,
  I32EnumCase<"ADDI", 6, "addi">,
  I32EnumCase<"MULI", 7, "muli">,
  I32EnumCase<"SUBI", 8, "subi">,
  I32EnumCase<"DIVS", 9, "divs">,
  I32EnumCase<"DIVU", 10, "divu">,
  I32EnumCase<"NEGATEF", 11, "negatef">,
  I32EnumCase<"NEGATES", 12, "negates">,
  I32EnumCase<"EXTF", 13, "extf">
]>;

def Lane_MappingId : Lane_I64Enum<"MappingId",
    "Dimension that a loop maps to", [
  I64EnumCase<"DimX", 0, "x">,
  I64EnumCase<"DimY", 1, "y">,
  I64EnumCase<"DimZ", 2, "z">,
  I64EnumCase<"LinearDim0", 3, "linear_dim_0">,
  I64EnumCase<"LinearDim1", 4, "linear_dim_1">,
  I64EnumCase<"LinearDim2", 5, "linear_dim_2">,
  I64EnumCase<"LinearDim3", 6, "linear_dim_3">,
  I64EnumCase<"LinearDim4", 7, "linear_dim_4">,
  I64EnumCase<"LinearDim5", 8, "linear_dim_5">,
  I64EnumCase<"LinearDim6", 9, "linear_dim_6">,
  I64EnumCase<"LinearDim7", 10, "linear_dim_7">,
  I64EnumCase<"LinearDim8", 11, "linear_dim_8">,
  I64EnumCase<"LinearDim9", 12, "linear_dim_9">
]>;

def Lane_Processor : Lane_I64Enum<"Processor",
    "Processor that a parallel loop maps to", [
  I64EnumCase<"BlockX", 0, "block_x">,
  I64EnumCase<"BlockY", 1, "block_y">,
  I64EnumCase<"BlockZ", 2, "block_z">,
  I64EnumCase<"ThreadX", 3, "thread_x">,
  I64EnumCase<"ThreadY", 4, "thread_y">,
  I64EnumCase<"ThreadZ", 5, "thread_z">,
  I64EnumCase<"Sequential", 6, "sequential">
]>;

def Lane_TensorMapInterleaveKind : Lane_I32Enum<"TensorMapInterleaveKind",
    "Interleave of a tensor map", [
  I32EnumCase<"INTERLEAVE_NONE", 0, "none">,
  I32EnumCase<"INTERLEAVE_16B", 1, "interleave_16b">,
  I32EnumCase<"INTERLEAVE_32B", 2, "interleave_32b">
]>;

def Lane_TensorMapL2PromoKind : Lane_I32Enum<"TensorMapL2PromoKind",
    "Size of a tensor map's L2 fills", [
  I32EnumCase<"L2PROMO_NONE", 0, "none">,
  I32EnumCase<"L2PROMO_64B", 1, "l2promo_64b">,
  I32EnumCase<"L2PROMO_128B", 2, "l2promo_128b">,
  I32EnumCase<"L2PROMO_256B", 3, "l2promo_256b">
]>;

def Lane_TensorMapOOBKind : Lane_I32Enum<"TensorMapOOBKind",
    "What a tensor map reads out of bounds", [
  I32EnumCase<"OOB_ZERO", 0, "zero">,
  I32EnumCase<"OOB_NAN", 1, "nan">
]>;

def Lane_TensorMapSwizzleKind : Lane_I32Enum<"TensorMapSwizzleKind",
    "Swizzle of a tensor map", [
  I32EnumCase<"SWIZZLE_NONE", 0, "none">,
  I32EnumCase<"SWIZZLE_32B", 1, "swizzle_32b">,
  I32EnumCase<"SWIZZLE_64B", 2, "swizzle_64b">,
  I32EnumCase<"SWIZZLE_128B", 3, "swizzle_128b">
]>;

// Enums with no twin.

def Lane_Layout : Lane_I32Enum<"Layout",
    "Which of the last two dimensions is contiguous", [
  I32EnumCase<"RowMajor", 0, "row_major">,
  I32EnumCase<"ColMajor", 1, "col_major">
]>;

def Lane_Major : Lane_I32Enum<"Major",
    "Major mode of a wgmma or tcgen05 operand", [
  I32EnumCase<"K", 0, "k">,
  I32EnumCase<"MN", 1, "mn">
]>;

def Lane_MatrixOperand : Lane_I32Enum<"MatrixOperand",
    "Operand of C[M,N] += A[M,K] * B[N,K]", [
  I32EnumCase<"A", 0, "a">,
  I32EnumCase<"B", 1, "b">,
  I32EnumCase<"C", 2, "c">
]>;

def Lane_MatrixDim : Lane_I32Enum<"MatrixDim",
    "Dimension of C[M,N] += A[M,K] * B[N,K]", [
  I32EnumCase<"M", 0, "m">,
  I32EnumCase<"N", 1, "n">,
  I32EnumCase<"K", 2, "k">
]>;

def Lane_TargetProperty : Lane_I32Enum<"TargetProperty",
    "What a target query asks about", [
  I32EnumCase<"Vendor", 0, "vendor">,
  I32EnumCase<"Family", 1, "family">,
  I32EnumCase<"Descriptor", 2, "descriptor">,
  I32EnumCase<"Feature", 3, "feature">
]>;

def Lane_DppControl : Lane_I32Enum<"DppControl",
    "Lane pattern of a DPP move", [
  I32EnumCase<"QuadPerm", 0, "quad_perm">,
  I32EnumCase<"QuadXor", 1, "quad_xor">,
  I32EnumCase<"RowShl", 2, "row_shl">,
  I32EnumCase<"RowShr", 3, "row_shr">,
  I32EnumCase<"RowRor", 4, "row_ror">,
  I32EnumCase<"RowRol", 5, "row_rol">,
  I32EnumCase<"RowMirror", 6, "row_mirror">,
  I32EnumCase<"RowHalfMirror", 7, "row_half_mirror">,
  I32EnumCase<"RowShare", 8, "row_share">,
  I32EnumCase<"RowXmask", 9, "row_xmask">,
  I32EnumCase<"RowBcast15", 10, "row_bcast15">,
  I32EnumCase<"RowBcast31", 11, "row_bcast31">,
  I32EnumCase<"WaveShl", 12, "wave_shl">,
  I32EnumCase<"WaveShr", 13, "wave_shr">,
  I32EnumCase<"WaveRol", 14, "wave_rol">,
  I32EnumCase<"WaveRor", 15, "wave_ror">
]>;

#endif // LANEWISE_DIALECT_LANEENUMS_TD
