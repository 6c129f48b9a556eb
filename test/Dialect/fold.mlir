// RUN: lane-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @moves_that_move_nothing
// CHECK-NEXT: %[[TRUE:.*]] = arith.constant true
// CHECK-NEXT: return %arg0, %[[TRUE]], %arg0, %arg1, %arg0, %arg1
func.func @moves_that_move_nothing(%v: f32, %fill: f32) -> (f32, i1, f32, f32, f32, f32) {
  %c0 = arith.constant 0 : i32
  %a, %ok = lane.shuffle up %v, %c0 : f32
  %b = lane.permute %v [0, -1, 2, 3] : f32
  %c = lane.permute %v [-1, -1] else %fill : f32
  %d = lane.dpp quad_perm(0, 1, 2, 3) %v : f32
  %e = lane.dpp row_shl(1) %v else %fill {bank_mask = 0 : i32} : f32
  return %a, %ok, %b, %c, %d, %e : f32, i1, f32, f32, f32, f32
}

// CHECK-LABEL: @constants
// CHECK-NEXT: %[[C:.*]] = arith.constant 3
// CHECK-NEXT: %[[SUM:.*]] = lane.reduce add %[[C]]
// CHECK-NEXT: %[[SHIFTED:.*]] = lane.dpp row_shl(1) %[[C]]
// CHECK-NEXT: return %[[C]], %[[C]], %[[SUM]], %[[SHIFTED]]
func.func @constants() -> (i32, i32, i32, i32) {
  %c = arith.constant 3 : i32
  %a = lane.permute %c [1, 0] : i32
  %b = lane.reduce maxsi %c : i32
  %d = lane.reduce add %c : i32
  %e = lane.dpp row_shl(1) %c : i32
  return %a, %b, %d, %e : i32, i32, i32, i32
}

// CHECK-LABEL: @single_lanes
// CHECK-NEXT: %[[FIRST:.*]] = lane.scan add %arg0 exclusive
// CHECK-NEXT: return %arg0, %arg0, %arg0, %[[FIRST]]
func.func @single_lanes(%v: f32) -> (f32, f32, f32, f32) {
  %a = lane.reduce add %v cluster(size = 1) : f32
  %b:2 = lane.scan add %v cluster(size = 1) total : f32
  %c = lane.scan add %v exclusive cluster(size = 1) : f32
  return %a, %b#0, %b#1, %c : f32, f32, f32, f32
}

// CHECK-LABEL: @relayout_and_back
// CHECK-NEXT: return %arg0
func.func @relayout_and_back(%v: vector<4xf32>) -> vector<4xf32> {
  %a = lane.relayout %v row_major to col_major : vector<4xf32>
  %b = lane.relayout %a col_major to row_major : vector<4xf32>
  return %b : vector<4xf32>
}

// CHECK-LABEL: @unused
// CHECK-NEXT: return
func.func @unused(%v: f32) {
  %a = lane.reduce add %v workgroup : f32
  %b = lane.sort %v : f32
  return
}

// CHECK-LABEL: @layouts
// CHECK-DAG: %[[YES:.*]] = arith.constant true
// CHECK-DAG: %[[NO:.*]] = arith.constant false
// CHECK: %[[OPEN:.*]] = lane.is_major k of a %arg2
// CHECK: return %[[YES]], %[[YES]], %[[YES]], %[[NO]], %[[OPEN]]
func.func @layouts(%column: memref<32x1xf16>,
                   %batch: memref<512x256x1xf16, strided<[256, 1, 131072]>>,
                   %any: memref<?x?xf16, strided<[?, ?]>>,
                   %rows: memref<?x?xf16, strided<[?, 1]>>) -> (i1, i1, i1, i1, i1) {
  %a = lane.is_layout col_major %column : memref<32x1xf16>
  %b = lane.is_layout col_major %batch : memref<512x256x1xf16, strided<[256, 1, 131072]>>
  %c = lane.is_major n of c %rows : memref<?x?xf16, strided<[?, 1]>>
  %d = lane.is_major n of b %rows : memref<?x?xf16, strided<[?, 1]>>
  %e = lane.is_major k of a %any : memref<?x?xf16, strided<[?, ?]>>
  return %a, %b, %c, %d, %e : i1, i1, i1, i1, i1
}

// CHECK-LABEL: @target
// CHECK-DAG: %[[YES:.*]] = arith.constant true
// CHECK-DAG: %[[NO:.*]] = arith.constant false
// CHECK: return %[[YES]], %[[NO]], %[[YES]], %[[NO]]
func.func @target() -> (i1, i1, i1, i1) attributes {lane.target = #lane.target<"sm_90a">} {
  %a = lane.target_is family "hopper"
  %b = lane.target_is vendor "amd"
  %c = lane.target_is descriptor "tma"
  %d = lane.target_is feature "redux_f32"
  return %a, %b, %c, %d : i1, i1, i1, i1
}
