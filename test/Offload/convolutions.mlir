// RUN: lane-opt %s --lane-prepare-tensors --lane-form-fusions --split-input-file | FileCheck %s
// RUN: lane-opt %s --lane-offload=target=sm90 --split-input-file | FileCheck %s --check-prefix=TILES
// RUN: lane-opt %s --lane-offload=target=gfx942 --split-input-file | FileCheck %s --check-prefix=TILES

// Padding is a fill, and with channels last nothing is copied.
// CHECK-LABEL: func.func @padded
// CHECK-NOT: "map"
// CHECK: lane_fuse.fusion "product"
// CHECK: lane_fuse.read {{.*}} {fill = 0.000000e+00 : f16, windows = array<i32: 1, 2>} : tensor<2x16x16x64xf16>
// CHECK-NOT: lane_fuse.fusion
// TILES: lane.window_descriptor {{.*}} strides [2, 2] before [1, 1]
// TILES: lane.mma
// TILES-LABEL: func.func @padded
func.func @padded(%x: tensor<2x16x16x64xf16>, %w: tensor<32x3x3x64xf16>) -> tensor<2x8x8x32xf32> {
  %zero = arith.constant 0.0 : f16
  %zeros = arith.constant dense<0.0> : tensor<2x8x8x32xf32>
  %wide = tensor.pad %x low[0, 1, 1, 0] high[0, 0, 0, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zero : f16
  } : tensor<2x16x16x64xf16> to tensor<2x17x17x64xf16>
  %y = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>}
      ins(%wide, %w : tensor<2x17x17x64xf16>, tensor<32x3x3x64xf16>) outs(%zeros : tensor<2x8x8x32xf32>) -> tensor<2x8x8x32xf32>
  return %y : tensor<2x8x8x32xf32>
}

// -----

// The image is copied once, into rows of 64 channels. What lies between the layers has its channels
// last, and the second layer stores them first again.
// CHECK-LABEL: func.func @two_layers
// CHECK: lane_fuse.fusion "map" into(%{{.*}} : tensor<2x34x64xf16>)
// CHECK: lane_fuse.fusion "product" into(%{{.*}} : tensor<2x32x96xf16>)
// CHECK: lane_fuse.read {{.*}} {padded = 64 : i64, windows = array<i32: 1>}
// CHECK: lane_fuse.fusion "product" into(%{{.*}} : tensor<2x16x30xf32>)
// CHECK-NOT: lane_fuse.fusion
// TILES-LABEL: func.func @two_layers
func.func @two_layers(%x: tensor<2x48x34xf16>, %v: tensor<96x48x3xf16>, %w: tensor<16x96x3xf16>) -> tensor<2x16x30xf32> {
  %halves = arith.constant dense<0.0> : tensor<2x96x32xf16>
  %zeros = arith.constant dense<0.0> : tensor<2x16x30xf32>
  %y = linalg.conv_1d_ncw_fcw ins(%x, %v : tensor<2x48x34xf16>, tensor<96x48x3xf16>) outs(%halves : tensor<2x96x32xf16>) -> tensor<2x96x32xf16>
  %z = linalg.conv_1d_ncw_fcw ins(%y, %w : tensor<2x96x32xf16>, tensor<16x96x3xf16>) outs(%zeros : tensor<2x16x30xf32>) -> tensor<2x16x30xf32>
  return %z : tensor<2x16x30xf32>
}

// -----

// Of three taps, two meet real elements at the even places, and one at the odd ones.
// CHECK-LABEL: func.func @stuffed
// CHECK-NOT: "map"
// CHECK: lane_fuse.fusion "product"
// CHECK: lane_fuse.axis %c2{{[_0-9]*}} reduced
// CHECK: lane_fuse.write {{.*}} * 2, %{{.*}}] apart
// CHECK: lane_fuse.fusion "product"
// CHECK: lane_fuse.axis %c1{{[_0-9]*}} reduced
// CHECK: lane_fuse.write {{.*}} * 2 + 1, %{{.*}}] apart
// CHECK-NOT: lane_fuse.fusion
// TILES-LABEL: func.func @stuffed
func.func @stuffed(%x: tensor<2x20x32xf16>, %w: tensor<3x32x16xf16>) -> tensor<2x41x16xf32> {
  %blank = arith.constant dense<0.0> : tensor<2x43x32xf16>
  %zeros = arith.constant dense<0.0> : tensor<2x41x16xf32>
  %wide = tensor.insert_slice %x into %blank[0, 2, 0] [2, 20, 32] [1, 2, 1] : tensor<2x20x32xf16> into tensor<2x43x32xf16>
  %y = linalg.conv_1d_nwc_wcf ins(%wide, %w : tensor<2x43x32xf16>, tensor<3x32x16xf16>) outs(%zeros : tensor<2x41x16xf32>) -> tensor<2x41x16xf32>
  return %y : tensor<2x41x16xf32>
}

// -----

// Three channels and seven taps become one row of 32.
// CHECK-LABEL: func.func @stem
// CHECK: lane_fuse.fusion "map" into(%{{.*}} : tensor<2x69x32x32xf16>)
// CHECK: lane_fuse.fusion "product"
// TILES: lane.mma
// TILES-LABEL: func.func @stem
func.func @stem(%x: tensor<2x69x69x3xf16>, %w: tensor<64x7x7x3xf16>) -> tensor<2x32x32x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x32x32x64xf32>
  %y = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : tensor<2x69x69x3xf16>, tensor<64x7x7x3xf16>) outs(%zeros : tensor<2x32x32x64xf32>) -> tensor<2x32x32x64xf32>
  return %y : tensor<2x32x32x64xf32>
}

// -----

// A constant filter is rearranged by the compiler, so only the image is copied.
// CHECK-LABEL: func.func @constant_filter
// CHECK-DAG: arith.constant {{.*}} : tensor<8x2x16xf16>
// CHECK-DAG: lane_fuse.fusion "map" into(%{{.*}} : tensor<4x33x16xf16>)
// CHECK-NOT: "map"
// CHECK: lane_fuse.fusion "product"
// TILES-LABEL: func.func @constant_filter
func.func @constant_filter(%x: tensor<4x8x33xf16>) -> tensor<4x8x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x8x32xf32>
  %w = arith.constant dense_resource<filter> : tensor<8x8x2xf16>
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<4x8x33xf16>, tensor<8x8x2xf16>) outs(%zeros : tensor<4x8x32xf32>) -> tensor<4x8x32xf32>
  return %y : tensor<4x8x32xf32>
}
{-# dialect_resources: {builtin: {filter: "0x02000000003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040003C0040"}} #-}
