//===- LaneAtomicOps.td - How workgroups talk --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_DIALECT_LANEATOMICOPS_TD
#define LANEWISE_DIALECT_LANEATOMICOPS_TD

include "lanewise/Dialect/LaneOpBase.td"

// These state no effects, so that no access is moved across them.
class Lane_AtomicOp<string mnemonic, list<Trait> traits = []>
    : Lane_Op<mnemonic, traits> {
  let hasVerifier = 1;
}

class Lane_HoldsElement<string name>
    : TypesMatchWith<"`" # name # "` is an element of the memory", "memory", name,
                     "::mlir::getElementTypeOrSelf($_self)">;

def Lane_AtomicLoadOp : Lane_AtomicOp<"atomic_load", [Lane_HoldsElement<"result">]> {
  let summary = "Loads an element that another workgroup may be writing";
  let description = [{
    The load is whole, and sees the stores of all the GPU's threads in the end, so
    a loop of them can wait for a flag. With `acquire`, once it reads what a
    `release` has stored, this thread also sees all that came before that store.
    `workgroup` narrows all this to the threads of one workgroup, which is faster.

    ```mlir
    func.func @f(%flag: memref<1xi32>, %i: index) -> i32 {
      %seen = lane.atomic_load %flag[%i] acquire : memref<1xi32>
      return %seen : i32
    }
    ```
  }];
  let arguments = (ins StridedMemRefOf<[I32, I64, F32, F64]>:$memory,
                       Variadic<Index>:$indices, UnitAttr:$acquire,
                       UnitAttr:$workgroup);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $memory `[` $indices `]` oilist(`acquire` $acquire | `workgroup` $workgroup)
    attr-dict `:` type($memory)
  }];
}

def Lane_AtomicStoreOp : Lane_AtomicOp<"atomic_store", [Lane_HoldsElement<"value">]> {
  let summary = "Stores an element that another workgroup may be reading";
  let description = [{
    The counterpart of `lane.atomic_load`. With `release`, it passes on this
    thread's earlier accesses, and those of others that a barrier has ordered
    before it.

    ```mlir
    func.func @f(%flag: memref<1xi32>, %i: index, %one: i32) {
      lane.atomic_store %one, %flag[%i] release : memref<1xi32>
      return
    }
    ```
  }];
  let arguments = (ins AnyType:$value,
                       StridedMemRefOf<[I32, I64, F32, F64]>:$memory,
                       Variadic<Index>:$indices, UnitAttr:$release,
                       UnitAttr:$workgroup);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `]`
    oilist(`release` $release | `workgroup` $workgroup) attr-dict `:` type($memory)
  }];
}

def Lane_AtomicAddOp : Lane_AtomicOp<"atomic_add",
    [Lane_HoldsElement<"value">, Lane_HoldsElement<"old">]> {
  let summary = "Adds to an element, and gives its old value";
  let description = [{
    The words are those of `lane.atomic_load` and `lane.atomic_store`. Without
    them it orders nothing else, and so costs less than `memref.atomic_rmw`, which
    always acquires and releases for the whole system. In global memory, NVIDIA
    takes subnormals of f32 as zero.

    ```mlir
    func.func @f(%next: memref<i32>, %one: i32) -> i32 {
      %ticket = lane.atomic_add %one, %next[] : memref<i32>
      return %ticket : i32
    }
    ```
  }];
  let arguments = (ins AnyType:$value, StridedMemRefOf<[I32, I64, F32, F64]>:$memory,
                       Variadic<Index>:$indices, UnitAttr:$acquire,
                       UnitAttr:$release, UnitAttr:$workgroup);
  let results = (outs AnyType:$old);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `]`
    oilist(`acquire` $acquire | `release` $release | `workgroup` $workgroup)
    attr-dict `:` type($memory)
  }];
}

def Lane_FenceOp : Lane_AtomicOp<"fence"> {
  let summary = "Makes the atomic accesses around it acquire or release";
  let description = [{
    With `acquire`, each earlier atomic load of this thread counts as one that
    acquires, from here on. With `release`, each later atomic store passes on what
    came before the fence. So a loop can poll cheaply, and acquire once.

    ```mlir
    func.func @f() {
      lane.fence acquire release
      return
    }
    ```
  }];
  let arguments = (ins UnitAttr:$acquire, UnitAttr:$release, UnitAttr:$workgroup);
  let assemblyFormat = [{
    oilist(`acquire` $acquire | `release` $release | `workgroup` $workgroup) attr-dict
  }];
}

#endif // LANEWISE_DIALECT_LANEATOMICOPS_TD
