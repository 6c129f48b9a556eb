//===- LaneHostOps.td - Ops for host code ------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEHOSTOPS_TD
#define LANEWISE_DIALECT_LANEHOSTOPS_TD

include "lanewise/Dialect/LaneOpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Lane_MultiprocessorsOp : Lane_Op<"multiprocessors", [Pure]> {
  let summary = "The number of multiprocessors of the GPU that is in use";
  let description = [{
    For host code, which asks the driver. AMD calls them compute units. A kernel
    whose workgroups stay for many tiles is launched with about this many. If
    the work is confined to a part of the GPU, only that part counts.

    ```mlir
    func.func @f() -> index {
      %count = lane.multiprocessors
      return %count : index
    }
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Lane_ResidentClustersOp : Lane_Op<"resident_clusters", [Pure]> {
  let summary = "How many clusters of workgroups the GPU can run at once";
  let description = [{
    For host code, which asks the driver. It counts clusters of `size`
    workgroups, each of which has a multiprocessor to itself. A cluster lies
    within one section of the chip, so some multiprocessors may be left over.
    The result is 0 if the GPU, or the part of it that is in use, cannot launch
    such a cluster.

    ```mlir
    func.func @f() -> index {
      %size = arith.constant 16 : index
      %count = lane.resident_clusters %size
      return %count : index
    }
    ```
  }];
  let arguments = (ins Index:$size);
  let results = (outs Index:$result);
  let assemblyFormat = "$size attr-dict";
}

def Lane_Bytes : Type<CPred<[{
    $_self == ::mlir::MemRefType::get({::mlir::ShapedType::kDynamic},
                  ::mlir::IntegerType::get($_self.getContext(), 8))}]>,
    "memref<?xi8>", "::mlir::MemRefType">,
  BuildableType<"::mlir::MemRefType::get({::mlir::ShapedType::kDynamic}, $_builder.getI8Type())">;

def Lane_WorkspaceOp : Lane_Op<"workspace"> {
  let summary = "GPU memory that lasts until the host function returns";
  let description = [{
    The memory starts at a multiple of 256 bytes, and holds anything. Only work
    that the function starts after this op, and waits for before it returns, may
    use it. It comes from the caller's allocator, or else from the runtime's.
    With that, calls after the first few wait for no kernel and allocate nothing
    from the driver. `memref.view` cuts it up.

    ```mlir
    func.func @f(%bytes: index) {
      %memory = lane.workspace %bytes
      return
    }
    ```
  }];
  let arguments = (ins Index:$bytes);
  let results = (outs Res<Lane_Bytes, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes attr-dict";
}

class Lane_DeviceCopyOp<string mnemonic> : Lane_Op<mnemonic,
    [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins FlatSymbolRefAttr:$name);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Lane_DeviceConstantOp : Lane_DeviceCopyOp<"device_constant"> {
  let summary = "The GPU's copy of a constant global";
  let description = [{
    For host code. The copy is made when a GPU first needs it, and lasts as long
    as that GPU's context. So weights reach the GPU once, and not at each call.

    ```mlir
    memref.global "private" constant @weights : memref<2xf32> = dense<[1.0, 2.0]>
    func.func @f() -> memref<2xf32> {
      %weights = lane.device_constant @weights : memref<2xf32>
      return %weights : memref<2xf32>
    }
    ```
  }];
}

def Lane_DeviceGlobalOp : Lane_DeviceCopyOp<"device_global"> {
  let summary = "The GPU's copy of a global, which kernels may write";
  let description = [{
    For host code. The copy takes the global's value when a GPU first needs it,
    and lasts as long as that GPU's context. So state stays on the GPU from call
    to call. Nothing is copied back to the global, nor again from it.

    ```mlir
    memref.global "private" @steps : memref<i64> = dense<0>
    func.func @f() -> memref<i64> {
      %steps = lane.device_global @steps : memref<i64>
      return %steps : memref<i64>
    }
    ```
  }];
}

#endif // LANEWISE_DIALECT_LANEHOSTOPS_TD
