// RUN: lane-run %s --offload --target sm90 | FileCheck %s
// RUN: lane-run %s --offload --target gfx942 --entry vector | FileCheck %s --check-prefix=VECTOR

// CHECK: result 0: 3xf32
// CHECK-NEXT: [1, 2, 3]
// CHECK-NEXT: value 0: f32
// CHECK-NEXT: [6]
// CHECK-NEXT: value 1: i8
// CHECK-NEXT: [-3]
func.func @main() -> (f32, tensor<3xf32>, i8) {
  %x = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce {arith.addf} ins(%x : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %r = tensor.extract %sum[] : tensor<f32>
  %small = arith.constant -3 : i8
  return %r, %x, %small : f32, tensor<3xf32>, i8
}

// VECTOR: value 0: vector<2xf32>, which is shown only if all such results are scalars
func.func @vector() -> vector<2xf32> {
  %v = arith.constant dense<1.0> : vector<2xf32>
  return %v : vector<2xf32>
}
