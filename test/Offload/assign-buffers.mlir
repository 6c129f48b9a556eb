// RUN: lane-opt %s --lane-prepare-tensors --lane-form-fusions --lane-assign-buffers --verify-diagnostics | lane-opt | FileCheck %s

!t = tensor<64x64xf32>
!m = memref<64x64xf32>

// The two axes lie one after the other, and become one.
// CHECK-LABEL: func.func @in_place
// CHECK-NOT: memref.alloc
// CHECK: lane_fuse.fusion "map"
// CHECK-NEXT: %[[I:.*]] = lane_fuse.axis %c4096
// CHECK-NEXT: lane_fuse.read %{{.*}}[%[[I]]] : memref<4096xf32>
// CHECK-NOT: lane_fuse.fusion
func.func @in_place(%x: !t {lane.donate = 0}) -> !t {
  %y = math.exp %x : !t
  return %y : !t
}

// CHECK-LABEL: func.func @at_other_places
// CHECK: memref.alloc
// CHECK: lane_fuse.fusion "map"
// CHECK: lane_fuse.fusion "map"{{.*}}copies
func.func @at_other_places(%x: !t {lane.donate = 0}) -> !t {
  %y = linalg.transpose ins(%x : !t) outs(%x : !t) permutation = [1, 0]
  // expected-remark @+1 {{the new value of argument 0 is computed apart and then copied}}
  return %y : !t
}

// CHECK-LABEL: func.func @window
// CHECK: lane_fuse.read %arg0[%{{.*}} + %{{.*}}] {windows = array<i32: 0>}
func.func @window(%x: tensor<66xf32>, %w: tensor<3xf32>, %start: tensor<64xf32>) -> tensor<64xf32> {
  %y = linalg.conv_1d ins(%x, %w : tensor<66xf32>, tensor<3xf32>) outs(%start : tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// The caller may give one array twice.
// CHECK-LABEL: func.func @may_be_one
// CHECK: lane_fuse.fusion "map"{{.*}}copies
func.func @may_be_one(%a: !m, %b: !m, %v: f32) -> !t {
  // expected-remark @+1 {{this tensor is copied, as its memory may be written while it is still needed}}
  %x = bufferization.to_tensor %a restrict : !m to !t
  linalg.fill ins(%v : f32) outs(%b : !m)
  %y = math.exp %x : !t
  return %y : !t
}

// CHECK-LABEL: func.func @surely_apart
// CHECK-NOT: copies
func.func @surely_apart(%a: !m, %v: f32) -> !t {
  %b = memref.alloc() : !m
  %x = bufferization.to_tensor %a restrict : !m to !t
  linalg.fill ins(%v : f32) outs(%b : !m)
  %y = math.exp %x : !t
  return %y : !t
}
