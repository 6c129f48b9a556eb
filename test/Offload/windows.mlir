// RUN: lane-opt %s --lane-offload=target=sm90 --split-input-file --verify-diagnostics | FileCheck %s
// RUN: lane-opt %s --lane-offload=target=gfx942 --split-input-file --verify-diagnostics | FileCheck %s

// A box of 2 x 4 places needs 4 x 6 vectors of the image and 9 of the filter. The padding is no copy.
// CHECK-LABEL: gpu.func @window_0
// CHECK-COUNT-33: vector.load {{.*}} vector<4xbf16>
// CHECK-NOT: .load
// CHECK-COUNT-8: vector.store {{.*}} vector<4xf32>
// CHECK-NOT: gpu.func
// CHECK-LABEL: func.func @depthwise
// CHECK-NOT: alloc
// CHECK: return
func.func @depthwise(%x: tensor<2x16x16x8xbf16>, %w: tensor<3x3x8xbf16>) -> tensor<2x16x16x8xf32> {
  %zero = arith.constant 0.0 : bf16
  %zeros = arith.constant dense<0.0> : tensor<2x16x16x8xf32>
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zero : bf16
  } : tensor<2x16x16x8xbf16> to tensor<2x18x18x8xbf16>
  %y = linalg.depthwise_conv_2d_nhwc_hwc {lane.schedule = {channels = 4, columns = 4, rows = 2}}
      ins(%padded, %w : tensor<2x18x18x8xbf16>, tensor<3x3x8xbf16>) outs(%zeros : tensor<2x16x16x8xf32>) -> tensor<2x16x16x8xf32>
  return %y : tensor<2x16x16x8xf32>
}

// -----

// Along a contiguous window, a thread loads whole vectors, and of the next only what it needs.
// CHECK-LABEL: gpu.func @window_0
// CHECK-COUNT-2: vector.load {{.*}} vector<4xf32>
// CHECK: memref.load
// CHECK-NOT: .load
// CHECK: vector.store {{.*}} vector<4xf32>
// CHECK-LABEL: func.func @pool
func.func @pool(%x: tensor<2x3x68xf32>) -> tensor<2x3x32xf32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<2x3x32xf32>
  %taps = tensor.empty() : tensor<3xf32>
  %y = linalg.pooling_ncw_max {strides = dense<2> : tensor<1xi64>, lane.schedule = {columns = 4}}
      ins(%x, %taps : tensor<2x3x68xf32>, tensor<3xf32>) outs(%lowest : tensor<2x3x32xf32>) -> tensor<2x3x32xf32>
  return %y : tensor<2x3x32xf32>
}

// -----

// Few results with long sums, as in the gradient of a filter, are split among workgroups.
// CHECK-LABEL: gpu.func @window_0
// CHECK: scf.for
// CHECK: lane.reduce
// CHECK: gpu.func @merge_1
// CHECK-LABEL: func.func @long_sums
func.func @long_sums(%x: tensor<1000002xf32>, %dy: tensor<1000000xf32>) -> tensor<3xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %dw = linalg.conv_1d ins(%x, %dy : tensor<1000002xf32>, tensor<1000000xf32>) outs(%zeros : tensor<3xf32>) -> tensor<3xf32>
  return %dw : tensor<3xf32>
}

// -----

// CHECK-LABEL: gpu.func @window_0
// CHECK-NOT: i32{{$}}
// CHECK: arith.divui {{.*}} : i64
// CHECK-LABEL: func.func @wide_indices
func.func @wide_indices(%x: tensor<3000x1001x1024xf16>) -> tensor<3000x1000x1024xf16> {
  %lowest = arith.constant dense<0xFC00> : tensor<3000x1000x1024xf16>
  %taps = tensor.empty() : tensor<2xf16>
  %y = linalg.pooling_nwc_max ins(%x, %taps : tensor<3000x1001x1024xf16>, tensor<2xf16>)
      outs(%lowest : tensor<3000x1000x1024xf16>) -> tensor<3000x1000x1024xf16>
  return %y : tensor<3000x1000x1024xf16>
}

// -----

// CHECK-LABEL: gpu.func @window_0
// CHECK-LABEL: func.func @narrow_groups
func.func @narrow_groups(%x: tensor<2x10x10x8x4xf16>, %w: tensor<8x4x3x3x4xf16>, %y: tensor<2x8x8x8x4xf32>) -> tensor<2x8x8x8x4xf32> {
  %z = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<2x10x10x8x4xf16>, tensor<8x4x3x3x4xf16>)
      outs(%y : tensor<2x8x8x8x4xf32>) -> tensor<2x8x8x8x4xf32>
  return %z : tensor<2x8x8x8x4xf32>
}

// -----

func.func @odd_threads(%x: tensor<66xf32>, %w: tensor<3xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{its threads must be a multiple of}}
  %z = linalg.conv_1d {lane.schedule = {threads = 100}} ins(%x, %w : tensor<66xf32>, tensor<3xf32>) outs(%y : tensor<64xf32>) -> tensor<64xf32>
  return %z : tensor<64xf32>
}

// -----

func.func @unknown_field(%x: tensor<66xf32>, %w: tensor<3xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{it has 'tile'; the fields are channels, filters, columns, rows, unroll, threads, lanes, split}}
  %z = linalg.conv_1d {lane.schedule = {tile = 4}} ins(%x, %w : tensor<66xf32>, tensor<3xf32>) outs(%y : tensor<64xf32>) -> tensor<64xf32>
  return %z : tensor<64xf32>
}

// -----

func.func @large_box(%x: tensor<66x66xf32>, %w: tensor<3x3xf32>, %y: tensor<64x64xf32>) -> tensor<64x64xf32> {
  // expected-error @+1 {{a thread may take 256 results and 8192 unrolled terms, but would take 1024 and 9216}}
  %z = linalg.conv_2d {lane.schedule = {columns = 32, rows = 32}} ins(%x, %w : tensor<66x66xf32>, tensor<3x3xf32>) outs(%y : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %z : tensor<64x64xf32>
}
