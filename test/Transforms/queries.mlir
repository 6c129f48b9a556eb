// RUN: lane-opt %s --lane-lower=target=gfx942 | FileCheck %s --check-prefixes=CHECK,AMD -DWAVE=64 --implicit-check-not=lane.
// RUN: lane-opt %s --lane-lower=target=sm90 | FileCheck %s --check-prefixes=CHECK,NVIDIA -DWAVE=32 --implicit-check-not=lane.

// The branch for another chip is gone before its cluster is checked.
// CHECK-LABEL: @choose
// CHECK-NOT: scf.if
// AMD: rocdl.update.dpp
// NVIDIA: nvvm.redux
func.func @choose(%v: i32) -> i32 {
  %amd = lane.target_is vendor "amd"
  %r = scf.if %amd -> i32 {
    %a = lane.reduce add %v cluster(size = 64) : i32
    scf.yield %a : i32
  } else {
    %b = lane.reduce add %v cluster(size = 32) : i32
    scf.yield %b : i32
  }
  return %r : i32
}

// CHECK-LABEL: @wave_size
// CHECK: %[[SIZE:.*]] = arith.constant [[WAVE]] : index
// CHECK: return %[[SIZE]]
func.func @wave_size() -> index {
  %size = gpu.subgroup_size : index
  return %size : index
}

// CHECK-LABEL: @attributes
// CHECK-SAME: memref<4xf32, #gpu.address_space<workgroup>>
// CHECK-SAME: [#gpu<dim y>, #nvgpu<swizzle swizzle_128b>]
func.func @attributes(%m: memref<4xf32, #lane.address_space<workgroup>>) -> f32
    attributes {test.enums = [#lane.dim<y>, #lane.swizzle<swizzle_128b>]} {
  %c0 = arith.constant 0 : index
  // CHECK: memref.load {{.*}} : memref<4xf32, #gpu.address_space<workgroup>>
  %v = memref.load %m[%c0] : memref<4xf32, #lane.address_space<workgroup>>
  return %v : f32
}
