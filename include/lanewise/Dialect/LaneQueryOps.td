//===- LaneQueryOps.td - Layout and target queries ---------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEQUERYOPS_TD
#define LANEWISE_DIALECT_LANEQUERYOPS_TD

include "lanewise/Dialect/LaneOpBase.td"

def Lane_IsLayoutOp : Lane_Op<"is_layout", [Pure]> {
  let summary = "Tests whether a memref is row-major or column-major";
  let description = [{
    The last two dimensions decide; leading ones are batch. The contiguous
    dimension has stride 1 and a size other than 1, the first of the two if both
    do. Failing that, a dimension of size 1 serves, the last first. `row_major`
    means that the last dimension is the contiguous one.

    The op folds when the type settles the answer. Otherwise it is computed from
    the memref's sizes and strides, and is false for both layouts if neither
    dimension turns out to be contiguous.

    ```mlir
    func.func @f(%m: memref<?x?xf16, strided<[?, 1]>>) -> i1 {
      %p = lane.is_layout row_major %m : memref<?x?xf16, strided<[?, 1]>>
      return %p : i1
    }
    ```
  }];
  let arguments = (ins Lane_LayoutAttr:$layout, AnyMemRef:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "custom<Word>($layout) $source attr-dict `:` type($source)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Lane_IsMajorOp : Lane_Op<"is_major", [Pure]> {
  let summary = "Tests which dimension of a matrix operand is contiguous";
  let description = [{
    Operands are A[M,K], B[N,K] and C[M,N]. So ask for `k` or `m` of `a`, `k` or
    `n` of `b`, and `m` or `n` of `c`. The rule is that of `lane.is_layout`.

    ```mlir
    func.func @f(%m: memref<?x?xf16, strided<[?, ?]>>) -> i1 {
      %p = lane.is_major k of a %m : memref<?x?xf16, strided<[?, ?]>>
      return %p : i1
    }
    ```
  }];
  let arguments = (ins Lane_MatrixDimAttr:$dim, Lane_MatrixOperandAttr:$role,
                       AnyMemRef:$source);
  let results = (outs I1:$result);
  let assemblyFormat = [{
    custom<Word>($dim) `of` custom<Word>($role) $source attr-dict
    `:` type($source)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Lane_TargetIsOp : Lane_Op<"target_is", [Pure]> {
  let summary = "Tests the target's vendor, family, descriptor kind or features";
  let description = [{
    Folds as soon as the target is known. `lane-lower` removes the `scf.if`
    branches that it rules out before it checks any limit, so a branch may hold
    code that another chip would refuse. `lane-compile --list-targets` shows the
    names.

    ```mlir
    func.func @f() -> (i1, i1) {
      %amd = lane.target_is vendor "amd"
      %swap = lane.target_is feature "permlane32_swap"
      return %amd, %swap : i1, i1
    }
    ```
  }];
  let arguments = (ins Lane_TargetPropertyAttr:$property, StrAttr:$value);
  let results = (outs I1:$result);
  let assemblyFormat = "custom<Word>($property) $value attr-dict";
  let hasFolder = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The answer for `target`.
    bool evaluate(const Target &target);
  }];
}

def Lane_WorkgroupMemoryLimitOp : Lane_Op<"workgroup_memory_limit", [Pure]> {
  let summary = "The bytes of workgroup memory that the target gives a kernel";
  let description = [{
    Folds as `lane.target_is` does, so tile sizes and stages may follow from it.

    ```mlir
    func.func @f() -> index {
      %bytes = lane.workgroup_memory_limit
      return %bytes : index
    }
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
  let hasFolder = 1;
}

#endif // LANEWISE_DIALECT_LANEQUERYOPS_TD
