// RUN: lane-opt %s --lane-prepare-tensors --lane-form-fusions 2>/dev/null | lane-opt | FileCheck %s

!t = tensor<64x64xf32>
!row = tensor<64xf32>

// CHECK-LABEL: func.func @product
// CHECK: lane_fuse.fusion "product"
// CHECK: %[[M:.*]] = lane_fuse.axis
// CHECK: %[[N:.*]] = lane_fuse.axis
// CHECK: %[[K:.*]] = lane_fuse.axis %{{.*}} reduced
// CHECK: lane_fuse.read %{{.*}}[%[[M]], %[[K]]]
// CHECK: lane_fuse.read %{{.*}}[%[[K]], %[[N]]]
// CHECK: lane_fuse.reduce <add> {{.*}} over [%[[K]]] at [%[[M]], %[[N]]]
// CHECK: math.exp
// CHECK: lane_fuse.write {{.*}} to output 0[%[[M]], %[[N]]] whole
// CHECK-NOT: lane_fuse.fusion
func.func @product(%a: !t, %b: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  %y = math.exp %c : !t
  return %y : !t
}

// CHECK-LABEL: func.func @window
// CHECK: lane_fuse.fusion "window"
// CHECK: lane_fuse.read %{{.*}}[%{{.*}} + %{{.*}}] {windows = array<i32: 0>} : tensor<66xf32>
func.func @window(%x: tensor<66xf32>, %w: tensor<3xf32>, %start: !row) -> !row {
  %y = linalg.conv_1d ins(%x, %w : tensor<66xf32>, tensor<3xf32>) outs(%start : !row) -> !row
  return %y : !row
}

// CHECK-LABEL: func.func @in_order
// CHECK: lane_fuse.fold from
// CHECK: arith.subf
// CHECK-NEXT: lane_fuse.yield
func.func @in_order(%x: !t, %start: !row) -> !row {
  %y = linalg.reduce { arith.subf } ins(%x : !t) outs(%start : !row) dimensions = [1]
  return %y : !row
}

// CHECK-LABEL: func.func @through_a_pad
// CHECK: lane_fuse.fusion "map"
// CHECK: lane_fuse.read %{{.*}}[%{{.*}} - 4] if %
// CHECK-NEXT: math.exp
// CHECK-NOT: lane_fuse.fusion
func.func @through_a_pad(%x: !row, %v: f32) -> tensor<68xf32> {
  %y = math.exp %x : !row
  %z = tensor.pad %y low[4] high[0] {
  ^bb0(%i: index):
    tensor.yield %v : f32
  } : !row to tensor<68xf32>
  return %z : tensor<68xf32>
}

// CHECK-LABEL: func.func @at_a_position
// CHECK-NOT: tensor.extract
// CHECK: lane_fuse.fusion "map"
// CHECK: %[[AT:.*]] = tensor.extract
// CHECK: lane_fuse.write {{.*}} to output 0[symbol(%[[AT]]), %{{.*}}] : f32
// CHECK-NOT: tensor.insert_slice
func.func @at_a_position(%all: !t, %x: !row, %p: tensor<index>) -> !t {
  %at = tensor.extract %p[] : tensor<index>
  %y = math.exp %x : !row
  %z = tensor.insert_slice %y into %all[%at, 0][1, 64][1, 1] : !row into !t
  return %z : !t
}

// Each refusal gives its own reason.

// CHECK-LABEL: func.func @other_axes
// CHECK: reasons = "It is stored, as its reduction keeps other axes than its first user does"
func.func @other_axes(%x: !t, %start: !row, %one: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce { arith.addf } ins(%x : !t) outs(%start : !row) dimensions = [1]
  %z = linalg.reduce { arith.maximumf } ins(%y : !row) outs(%one : tensor<f32>) dimensions = [0]
  return %z : tensor<f32>
}

// CHECK-LABEL: func.func @other_kinds
// CHECK: reasons = "It is stored, as its first user runs as a reduction, which cannot hold a product"
func.func @other_kinds(%a: !t, %start: !row) -> !row {
  %c = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
  %y = linalg.reduce { arith.addf } ins(%c : !t) outs(%start : !row) dimensions = [1]
  return %y : !row
}

// CHECK-LABEL: func.func @could_fail
// CHECK: reasons = "It is stored, as it could fail where a pad or a concatenation does not read it"
func.func @could_fail(%x: tensor<64xi32>, %y: tensor<64xi32>, %v: i32) -> tensor<68xi32> {
  %q = arith.divsi %x, %y : tensor<64xi32>
  %z = tensor.pad %q low[4] high[0] {
  ^bb0(%i: index):
    tensor.yield %v : i32
  } : tensor<64xi32> to tensor<68xi32>
  return %z : tensor<68xi32>
}

// CHECK-LABEL: func.func @shifted
// CHECK: reasons = "It is stored before it is inserted, as it reads other elements of the tensor that it goes into"
func.func @shifted(%x: !row) -> !row {
  %s = tensor.extract_slice %x[0][60][1] : !row to tensor<60xf32>
  %y = math.exp %s : tensor<60xf32>
  %z = tensor.insert_slice %y into %x[4][60][1] : tensor<60xf32> into !row
  return %z : !row
}

// The heads stay beside each other, so that a tile can span several.
// CHECK-LABEL: func.func @heads
// CHECK: lane_fuse.fusion "product" into(%{{.*}} : tensor<48x4x16xf32>)
func.func @heads(%x: tensor<48x32xf32>, %w: tensor<4x16x32xf32>) -> tensor<4x48x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x48x16xf32>
  %heads = linalg.contract indexing_maps = [affine_map<(h, m, d, k) -> (m, k)>,
      affine_map<(h, m, d, k) -> (h, d, k)>, affine_map<(h, m, d, k) -> (h, m, d)>]
      ins(%x, %w : tensor<48x32xf32>, tensor<4x16x32xf32>)
      outs(%zeros : tensor<4x48x16xf32>) -> tensor<4x48x16xf32>
  %low = tensor.extract_slice %heads[0, 0, 0] [4, 48, 8] [1, 1, 1] : tensor<4x48x16xf32> to tensor<4x48x8xf32>
  %high = tensor.extract_slice %heads[0, 0, 8] [4, 48, 8] [1, 1, 1] : tensor<4x48x16xf32> to tensor<4x48x8xf32>
  %y = arith.mulf %low, %high : tensor<4x48x8xf32>
  return %y : tensor<4x48x8xf32>
}

// A counter advances last, when nothing needs its old value.
// CHECK-LABEL: func.func @counter
// CHECK: lane_fuse.reduce
// CHECK: arith.addf
// CHECK-NEXT: lane_fuse.write
// CHECK-NOT: lane_fuse.fusion
// CHECK: return
func.func @counter(%count: !row {lane.donate = 0}, %x: !t) -> (!row, !row) {
  %next = arith.addf %count, %count : !row
  %y = linalg.reduce { arith.maximumf } ins(%x : !t) outs(%count : !row) dimensions = [1]
  return %next, %y : !row, !row
}

// The second convolution reads the result that has its channels last.
// CHECK-LABEL: func.func @saved
// CHECK: %[[SAVED:.*]] = lane_fuse.fusion "product" into(%{{[^,]*}} : tensor<6x6x16xf32>)
// CHECK: lane_fuse.fusion "product"
// CHECK: lane_fuse.read %[[SAVED]][
func.func @saved(%x: tensor<1x16x8x8xf32>, %w: tensor<16x16x3x3xf32>) -> (tensor<1x6x6x16xf32>, tensor<1x16x4x4xf32>) {
  %large = arith.constant dense<0.0> : tensor<1x16x6x6xf32>
  %small = arith.constant dense<0.0> : tensor<1x16x4x4xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<1x16x8x8xf32>, tensor<16x16x3x3xf32>)
      outs(%large : tensor<1x16x6x6xf32>) -> tensor<1x16x6x6xf32>
  %blank = tensor.empty() : tensor<1x6x6x16xf32>
  %saved = linalg.transpose ins(%y : tensor<1x16x6x6xf32>) outs(%blank : tensor<1x6x6x16xf32>) permutation = [0, 2, 3, 1]
  %z = linalg.conv_2d_nchw_fchw ins(%y, %w : tensor<1x16x6x6xf32>, tensor<16x16x3x3xf32>)
      outs(%small : tensor<1x16x4x4xf32>) -> tensor<1x16x4x4xf32>
  return %saved, %z : tensor<1x6x6x16xf32>, tensor<1x16x4x4xf32>
}
