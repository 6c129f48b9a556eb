//===- TransformOps.td - Steering offloading from a script ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_OFFLOAD_TRANSFORM_TRANSFORMOPS_TD
#define LANEWISE_LIB_OFFLOAD_TRANSFORM_TRANSFORMOPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class LaneTransform_Op<string mnemonic, string what, list<Trait> traits>
    : Op<Transform_Dialect, "lane." # mnemonic,
         traits # [DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::lane::script";
  let summary = what;
}

def OffloadOp : LaneTransform_Op<"offload", "Turns functions into kernels",
    [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface]> {
  let description = [{
    Does to each `func.func` what `lane-offload` does, and takes the options of
    that pass. Without `target`, the payload must name one.

    It consumes its operand, and gives the same functions in their order. Other
    handles stay valid, but lose the ops within any other function that had to
    change, such as a caller. The failure is silenceable if an op is no
    function with a body, and definite if offloading reports an error.

    ```mlir
    %done = transform.lane.offload %functions target "gfx1100" wave 64 explain
        : (!transform.any_op) -> !transform.any_op
    ```
  }];
  let arguments = (ins TransformHandleTypeInterface:$functions,
                       OptionalAttr<StrAttr>:$target,
                       OptionalAttr<I32Attr>:$wave, UnitAttr:$tf32,
                       UnitAttr:$explain);
  let results = (outs TransformHandleTypeInterface:$offloaded);
  let assemblyFormat = [{
    $functions oilist(`target` $target | `wave` $wave | `tf32` $tf32
                      | `explain` $explain)
    attr-dict `:` functional-type($functions, $offloaded)
  }];
}

def FuseOp : LaneTransform_Op<"fuse", "Chooses the ops of one kernel",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let description = [{
    Gives the ops a new value for `lane.fusion`. When their function is
    offloaded, they share one kernel and no other op computes in it, or else an
    error says why they cannot.

    It only reads its handle. The failure is silenceable if an op is neither of
    `linalg` nor elementwise on tensors, if it is in a fusion already, or if the
    ops are in different blocks.

    ```mlir
    %both = transform.merge_handles %product, %bias : !transform.any_op
    transform.lane.fuse %both : !transform.any_op
    ```
  }];
  let arguments = (ins TransformHandleTypeInterface:$ops);
  let assemblyFormat = "$ops attr-dict `:` type($ops)";
}

def SetScheduleOp : LaneTransform_Op<"set_schedule", "Overrules the cost model",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let description = [{
    Sets `lane.schedule` on those of the ops that compute elements, and so for
    the kernel of each. Offloading checks it against the chip.

    It only reads its handle. The failure is silenceable if there are ops, but
    none computes elements.

    ```mlir
    transform.lane.set_schedule %product {tile = [64, 64, 32], stages = 2}
        : !transform.any_op
    ```
  }];
  let arguments = (ins TransformHandleTypeInterface:$ops,
                       DictionaryAttr:$schedule);
  let assemblyFormat = "$ops $schedule attr-dict-with-keyword `:` type($ops)";
}

#endif // LANEWISE_LIB_OFFLOAD_TRANSFORM_TRANSFORMOPS_TD
