// What stays on tensors cannot become a program.
// RUN: split-file %s %t
// RUN: not lane-compile %t/op.mlir --offload --target sm90 -o %t/out.ptx 2>&1 | FileCheck %s --check-prefix=OP
// RUN: not lane-run %t/op.mlir --offload --target gfx942 --entry f --arg 4xf32 2>&1 | FileCheck %s --check-prefix=OP
// RUN: not lane-run %t/call.mlir --offload --target sm90 --entry f 2>&1 | FileCheck %s --check-prefix=CALL

// OP: op.mlir:2:8: error: {{.*}} first lower 'tosa' to linalg
// CALL: call.mlir:3:8: error: {{.*}} takes a tensor from a function with no body

//--- op.mlir
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tosa.exp %x : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

//--- call.mlir
func.func private @elsewhere() -> tensor<4xf32>
func.func @f() -> tensor<4xf32> {
  %x = call @elsewhere() : () -> tensor<4xf32>
  return %x : tensor<4xf32>
}
