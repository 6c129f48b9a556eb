// RUN: lane-opt %s --lane-lower=target=gfx942 | FileCheck %s --check-prefixes=CHECK,GFX942 --implicit-check-not=lane.
// RUN: lane-opt %s --lane-lower=target=gfx950 | FileCheck %s --check-prefixes=CHECK,GFX950
// RUN: lane-opt %s --lane-lower=target=gfx1100 | FileCheck %s --check-prefixes=CHECK,GFX1100

// CHECK-LABEL: @xor1
// CHECK: rocdl.update.dpp {{.*}} with 177, 15, 15, true
// CHECK-NOT: rocdl
func.func @xor1(%v: f32) -> f32 {
  %r = lane.permute %v [1, 0] : f32
  return %r : f32
}

// CHECK-LABEL: @xor16
// GFX942: rocdl.ds_swizzle
// GFX950: rocdl.permlane16.swap
// GFX1100: rocdl.permlanex16
// CHECK-NOT: rocdl
func.func @xor16(%v: f32) -> f32 {
  %c16 = arith.constant 16 : i32
  %r, %ok = lane.shuffle xor %v, %c16 : f32
  return %r : f32
}

// CHECK-LABEL: @run_time_offset
// CHECK: rocdl.ds_bpermute
func.func @run_time_offset(%v: f32, %n: i32) -> f32 {
  %r, %ok = lane.shuffle idx %v, %n : f32
  return %r : f32
}

// CHECK-LABEL: @narrow_values_are_packed
// CHECK-COUNT-2: rocdl.update.dpp
// CHECK-NOT: rocdl
func.func @narrow_values_are_packed(%v: vector<3xf16>) -> vector<3xf16> {
  %r = lane.permute %v [1, 0] : vector<3xf16>
  return %r : vector<3xf16>
}

// CHECK-LABEL: @wide_values_are_split
// CHECK-COUNT-4: rocdl.update.dpp
// CHECK-NOT: rocdl
func.func @wide_values_are_split(%v: i128) -> i128 {
  %r = lane.permute %v [1, 0] : i128
  return %r : i128
}

// CHECK-LABEL: @row_sum
// CHECK-COUNT-4: rocdl.update.dpp
// CHECK-NOT: rocdl
func.func @row_sum(%v: f32) -> f32 {
  %r = lane.reduce add %v cluster(size = 16) : f32
  return %r : f32
}
