// RUN: lane-opt %s --lane-prepare-tensors --mlir-print-local-scope | FileCheck %s

// The filter's sums, times the image's zero point, are all that is taken off.
// CHECK-LABEL: func @one_zero_point
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<64x48xi8>) outs(%{{.*}} : tensor<48xi32>)
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<32x64xi8>, tensor<64x48xi8>) outs(%{{.*}} : tensor<32x48xi32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.extsi
// CHECK-NEXT: arith.extsi
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<48xi32>, tensor<32x48xi32>)
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @one_zero_point(%x: tensor<32x64xi8>, %w: tensor<64x48xi8>, %old: tensor<32x48xi32>) -> tensor<32x48xi32> {
  %zx = arith.constant 3 : i32
  %zw = arith.constant 0 : i32
  %y = linalg.quantized_matmul ins(%x, %w, %zx, %zw : tensor<32x64xi8>, tensor<64x48xi8>, i32, i32) outs(%old : tensor<32x48xi32>) -> tensor<32x48xi32>
  return %y : tensor<32x48xi32>
}

// The image is padded with 0, and what its own padding adds is the same for all images.
// CHECK-LABEL: func @padded_with_the_zero_point
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0 : i8
// CHECK: ins(%{{.*}} : tensor<24x3x3x32xi8>) outs(%{{.*}} : tensor<24x3x3xi32>)
// CHECK: ins(%{{.*}} : tensor<24x3x3xi32>) outs(%{{.*}} : tensor<8x8x24xi32>)
// CHECK: linalg.fill ins(%[[ZERO]] : i8) outs(%{{.*}} : tensor<4x10x10x32xi8>)
// CHECK: ins(%{{.*}} : tensor<4x10x10x32xi8>, tensor<24x3x3x32xi8>)
func.func @padded_with_the_zero_point(%x: tensor<4x8x8x32xi8>, %w: tensor<24x3x3x32xi8>, %zx: i8, %old: tensor<4x8x8x24xi32>) -> tensor<4x8x8x24xi32> {
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zx : i8
  } : tensor<4x8x8x32xi8> to tensor<4x10x10x32xi8>
  %wide = arith.extsi %zx : i8 to i32
  %zw = arith.constant 0 : i32
  %y = linalg.conv_2d_nhwc_fhwc_q ins(%padded, %w, %wide, %zw : tensor<4x10x10x32xi8>, tensor<24x3x3x32xi8>, i32, i32) outs(%old : tensor<4x8x8x24xi32>) -> tensor<4x8x8x24xi32>
  return %y : tensor<4x8x8x24xi32>
}
