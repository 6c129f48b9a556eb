//===- LaneTensorOps.td - What linalg cannot say -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANETENSOROPS_TD
#define LANEWISE_DIALECT_LANETENSOROPS_TD

include "lanewise/Dialect/LaneOpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"

class Lane_TensorOp<string mnemonic, list<Trait> traits = []>
    : Lane_Op<mnemonic, traits # [DestinationStyleOpInterface,
                                  InferTypeOpAdaptor, RecursiveMemoryEffects]> {
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
  }];
  let hasRegionVerifier = 1;
}

defvar Lane_InsAndOuts = [{
  `ins` `(` $inputs `:` type($inputs) `)` `outs` `(` $outputs `:` type($outputs) `)`
  attr-dict-with-keyword $region
}];

def Lane_TensorScanOp : Lane_TensorOp<"tensor_scan", [AttrSizedOperandSegments]> {
  let summary = "Gives each element of a tensor the combination of those up to it";
  let description = [{
    For host code that is offloaded. The scan runs along `dimension`, over one or
    more tensors of the same shape. The outputs only give the results their shape.

    The region is that of `lane.scan`: it gets the left values, then the right
    ones, and must be associative, but need not commute. Lower indices are on the
    left, also with `reverse`.

    `from` has a tensor for each input, without the scanned dimension. Its
    elements come before all others, in the direction of the scan. An `exclusive`
    scan needs them, and leaves out each element's own value.

    ```mlir
    func.func @f(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
      %empty = tensor.empty() : tensor<4x100xf32>
      %sums = lane.tensor_scan dimension(1) ins(%x : tensor<4x100xf32>)
          outs(%empty : tensor<4x100xf32>) {
      ^bb0(%left: f32, %right: f32):
        %sum = arith.addf %left, %right : f32
        lane.yield %sum : f32
      }
      return %sums : tensor<4x100xf32>
    }
    ```
  }];
  let arguments = (ins I64Attr:$dimension, Variadic<AnyRankedTensor>:$inputs,
                       Variadic<AnyRankedTensor>:$outputs,
                       Variadic<AnyRankedTensor>:$starts, UnitAttr:$exclusive,
                       UnitAttr:$reverse);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = !strconcat([{
    `dimension` `(` $dimension `)`
    oilist(`exclusive` $exclusive | `reverse` $reverse
           | `from` `(` $starts `:` type($starts) `)`)
  }], Lane_InsAndOuts);
}

class Lane_OrderingOp<string mnemonic>
    : Lane_TensorOp<mnemonic, [SameVariadicOperandSize]> {
  let arguments = (ins I64Attr:$dimension, Variadic<AnyRankedTensor>:$inputs,
                       Variadic<AnyRankedTensor>:$outputs);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = !strconcat("`dimension` `(` $dimension `)`", Lane_InsAndOuts);
}

def Lane_TensorSortOp : Lane_OrderingOp<"tensor_sort"> {
  let summary = "Sorts tensors along one dimension";
  let description = [{
    For host code that is offloaded. The inputs have one shape, and their
    elements move together. The outputs only give the results their shape.

    The region gets the left values, then the right ones, and says whether the
    left belong first. It may be strict or not: where it gives the same answer
    both ways round, the two keep their order. If it is one `arith.cmpf` of the
    same function of both sides, every NaN counts as larger than all numbers, and
    -0.0 equals +0.0, as in PyTorch.

    ```mlir
    func.func @f(%x: tensor<4x100xf32>, %ids: tensor<4x100xi32>) -> tensor<4x100xi32> {
      %keys, %moved = lane.tensor_sort dimension(1)
          ins(%x, %ids : tensor<4x100xf32>, tensor<4x100xi32>)
          outs(%x, %ids : tensor<4x100xf32>, tensor<4x100xi32>) {
      ^bb0(%left: f32, %left_id: i32, %right: f32, %right_id: i32):
        %first = arith.cmpf olt, %left, %right : f32
        lane.yield %first : i1
      }
      return %moved : tensor<4x100xi32>
    }
    ```
  }];
}

def Lane_TensorTopKOp : Lane_OrderingOp<"tensor_top_k"> {
  let summary = "Finds the first elements of what a sort would give";
  let description = [{
    As `lane.tensor_sort`, but along `dimension` the outputs may be shorter than
    the inputs. Their size there is k.

    ```mlir
    func.func @f(%x: tensor<4x100xf32>) -> tensor<4x5xf32> {
      %empty = tensor.empty() : tensor<4x5xf32>
      %best = lane.tensor_top_k dimension(1) ins(%x : tensor<4x100xf32>)
          outs(%empty : tensor<4x5xf32>) {
      ^bb0(%left: f32, %right: f32):
        %first = arith.cmpf ogt, %left, %right : f32
        lane.yield %first : i1
      }
      return %best : tensor<4x5xf32>
    }
    ```
  }];
}

def Lane_TensorScatterOp : Lane_TensorOp<"tensor_scatter", [AttrSizedOperandSegments]> {
  let summary = "Updates the elements of a tensor that indices name";
  let description = [{
    For host code that is offloaded. There is one tensor of `indices` for each of
    `dimensions`, and all have the shape of the first dimensions of `updates`.
    The other dimensions of `updates` are a window, which lies along the last
    dimensions of the output. Each index moves its window along its dimension.
    Where a `mask` of the indices' shape is false, nothing is updated.

    The region gets the old element and the update, and yields the new element.
    Updates of the same element apply in their row-major order, except that a
    region of one op such as `arith.addf` may be grouped in another fixed way.
    `unique` promises that no element is updated twice, which saves a sort.
    An index outside the output fails an assertion in the kernel.

    ```mlir
    func.func @f(%table: tensor<50x16xf32>, %rows: tensor<7x16xf32>, %at: tensor<7xi64>)
        -> tensor<50x16xf32> {
      %new = lane.tensor_scatter dimensions [0] ins(%rows : tensor<7x16xf32>)
          at(%at : tensor<7xi64>) outs(%table : tensor<50x16xf32>) {
      ^bb0(%old: f32, %update: f32):
        %sum = arith.addf %old, %update : f32
        lane.yield %sum : f32
      }
      return %new : tensor<50x16xf32>
    }
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$dimensions, AnyRankedTensor:$updates,
                       Variadic<RankedTensorOf<[AnySignlessInteger, Index]>>:$indices,
                       Optional<RankedTensorOf<[I1]>>:$mask,
                       AnyRankedTensor:$output, UnitAttr:$unique);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    `dimensions` $dimensions (`unique` $unique^)?
    `ins` `(` $updates `:` type($updates) `)` `at` `(` $indices `:` type($indices) `)`
    (`mask` `(` $mask^ `:` type($mask) `)`)? `outs` `(` $output `:` type($output) `)`
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputMutable();
    }
    /// The first dimensions of the updates, which the indices have too.
    int64_t getBatchRank() {
      return ::llvm::cast<::mlir::ShapedType>(getIndices().front().getType()).getRank();
    }
  }];
}

#endif // LANEWISE_DIALECT_LANETENSOROPS_TD
