// Maps that the source does not spell out still become register moves.
// RUN: lane-opt %s --lane-lower=target=gfx942 | FileCheck %s

// CHECK-LABEL: @offset_from_the_lane_id
// CHECK: rocdl.update.dpp {{.*}} with 320,
// CHECK-NOT: rocdl
func.func @offset_from_the_lane_id(%v: f32) -> f32 {
  %c15 = arith.constant 15 : i32
  %c64 = arith.constant 64 : i32
  %id = gpu.lane_id
  %lane = arith.index_cast %id : index to i32
  %mirrored = arith.xori %lane, %c15 : i32
  %r, %ok = gpu.shuffle idx %v, %mirrored, %c64 : f32
  return %r : f32
}

// CHECK-LABEL: @chain
// CHECK: rocdl.update.dpp {{.*}} with 27,
// CHECK-NOT: rocdl
func.func @chain(%v: f32) -> f32 {
  %a = lane.permute %v [1, 0] : f32
  %b = lane.permute %a [2, 3, 0, 1] : f32
  return %b : f32
}

// CHECK-LABEL: @select_of_a_fill
// CHECK: rocdl.update.dpp %arg1, %arg0 with 312,
// CHECK-NOT: {{rocdl|select}}
// CHECK: return
func.func @select_of_a_fill(%v: i32, %fill: i32) -> i32 {
  %c1 = arith.constant 1 : i32
  %a, %ok = lane.shuffle up %v, %c1 : i32
  %r = arith.select %ok, %a, %fill : i32
  return %r : i32
}

// CHECK-LABEL: @one_map_for_narrow_values
// CHECK: rocdl.update.dpp
// CHECK-NOT: rocdl
func.func @one_map_for_narrow_values(%x: f16, %y: i8, %z: i1) -> (f16, i8, i1) {
  %a = lane.permute %x [1, 0] : f16
  %b = lane.permute %y [1, 0] : i8
  %c = lane.permute %z [1, 0] : i1
  return %a, %b, %c : f16, i8, i1
}
