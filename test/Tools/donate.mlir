// Result 1 is stored over argument 0, also if the input has been offloaded before.

// RUN: lane-run %s --offload --target sm90 --arg 2x3xf32 --arg f32=2 --out 0=%t.npy
// RUN: lane-opt %s --lane-offload=target=gfx942 -o %t.mlir
// RUN: lane-run %t.mlir --arg %t.npy --arg f32=5 | FileCheck %s
// RUN: sed 's/donate = 1/donate = 2/' %t.mlir | not lane-run 2>&1 | FileCheck %s --check-prefix=MISSING

// CHECK: argument 0: 2x3xf32
// CHECK-NEXT: [5, 5, 5]
// CHECK: result 2: 2x3xf32
// CHECK-NEXT: [2, 2, 2]
// MISSING: error: argument 0 of 'main' has lane.donate = 2 : i64; give it to a tensor argument, with the number of a result
func.func @main(%state: tensor<2x3xf32> {lane.donate = 1}, %value: f32)
    -> (tensor<2x3xf32> {bufferization.buffer_layout = strided<[1, 4], offset: 1>}, tensor<2x3xf32>) {
  %next = tensor.splat %value : tensor<2x3xf32>
  return %state, %next : tensor<2x3xf32>, tensor<2x3xf32>
}
