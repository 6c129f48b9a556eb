// RUN: lane-opt %s --lane-lower=target=sm90 | FileCheck %s --check-prefixes=CHECK,SM90 --implicit-check-not=lane.
// RUN: lane-opt %s --lane-lower=target=sm100 | FileCheck %s --check-prefixes=CHECK,SM100

// CHECK-LABEL: @four_bytes_share_a_word
// CHECK: nvvm.shfl.sync bfly
// CHECK-NOT: nvvm
func.func @four_bytes_share_a_word(%v: vector<4xi8>) -> vector<4xi8> {
  %r = lane.permute %v affine_map<(i) -> (31 - i)> : vector<4xi8>
  return %r : vector<4xi8>
}

// CHECK-LABEL: @integer_sum
// CHECK: nvvm.redux.sync add
// CHECK-NOT: nvvm
func.func @integer_sum(%v: i32) -> i32 {
  %r = lane.reduce add %v : i32
  return %r : i32
}

// CHECK-LABEL: @float_max
// SM90: nvvm.redux.sync {{.*}} : i32 -> i32
// SM100: nvvm.redux.sync fmax
// CHECK-NOT: nvvm
func.func @float_max(%v: f32) -> f32 {
  %r = lane.reduce maxnumf %v : f32
  return %r : f32
}

// CHECK-LABEL: @float_sum
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK-NOT: nvvm
func.func @float_sum(%v: f32) -> f32 {
  %r = lane.reduce add %v : f32
  return %r : f32
}

// CHECK-LABEL: @transpose_of_halves
// CHECK: movmatrix
func.func @transpose_of_halves(%v: vector<8xf16>) -> vector<8xf16> {
  %r = lane.relayout %v row_major to col_major : vector<8xf16>
  return %r : vector<8xf16>
}
