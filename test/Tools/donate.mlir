// A function as lane-offload leaves it, whose result 1 is stored over argument 0.

// RUN: lane-run %s --offload --target sm90 --arg 2x3xf32 --arg f32=2 --out 0=%t.npy
// RUN: lane-run %s --offload --target gfx942 --arg %t.npy --arg f32=5 | FileCheck %s
// RUN: sed 's/donate = 1/donate = 2/' %s | not lane-run --offload --target sm90 2>&1 | FileCheck %s --check-prefix=MISSING

// CHECK: argument 0: 2x3xf32
// CHECK-NEXT: [5, 5, 5]
// CHECK: result 2: 2x3xf32
// CHECK-NEXT: [2, 2, 2]
// MISSING: error: argument 0 of 'main' has lane.donate = 2 : i64; give it to a tensor argument, with the number of a result
!columns = memref<2x3xf32, strided<[1, 4], offset: 1>>
func.func @main(%state: memref<2x3xf32> {lane.tensor, lane.donate = 1}, %value: f32,
                %old: !columns {lane.result}) {
  linalg.copy ins(%state : memref<2x3xf32>) outs(%old : !columns)
  linalg.fill ins(%value : f32) outs(%state : memref<2x3xf32>)
  return
}
