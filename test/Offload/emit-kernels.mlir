// RUN: lane-opt %s --lane-emit-kernels --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=lane_fuse.fusion

// Equal kernels are kept once.
// CHECK: gpu.module @offloaded attributes {lane.target = #lane.target<"gfx942"
// CHECK: gpu.func @map_0
// CHECK: vector.load {{.*}} vector<4xf32>
// CHECK-NOT: gpu.func
// CHECK: func.func @twice
// CHECK-COUNT-2: gpu.launch_func @offloaded::@map_0
func.func @twice(%x: memref<64xf32>) attributes {lane_fuse.pending} {
  %n = arith.constant 64 : index
  lane_fuse.fusion "map" schedule({width = 4, repeats = 1}) attributes {target = #lane.target<"gfx942">} {
    %i = lane_fuse.axis %n
    %a = lane_fuse.read %x[%i] : memref<64xf32>
    %b = math.exp %a : f32
    lane_fuse.write %b to %x[%i] : f32, memref<64xf32>
  }
  lane_fuse.fusion "map" schedule({width = 4, repeats = 1}) attributes {target = #lane.target<"gfx942">} {
    %i = lane_fuse.axis %n
    %a = lane_fuse.read %x[%i] : memref<64xf32>
    %b = math.exp %a : f32
    lane_fuse.write %b to %x[%i] : f32, memref<64xf32>
  }
  return
}

// -----

func.func @too_soon(%x: memref<f32>, %v: f32) attributes {lane_fuse.pending} {
  // expected-error @+1 {{has no schedule; run lane-choose-schedules first}}
  lane_fuse.fusion "map" {
    lane_fuse.write %v to %x[] : f32, memref<f32>
  }
  return
}

// -----

func.func @no_product(%x: memref<f32>, %v: f32) attributes {lane_fuse.pending} {
  // expected-error @+1 {{cannot run as a product, as the reductions are not}}
  lane_fuse.fusion "product" schedule({}) attributes {target = #lane.target<"sm90">} {
    lane_fuse.write %v to %x[] : f32, memref<f32>
  }
  return
}

// -----

func.func @wrong_rank(%x: memref<4xf32>, %v: f32) {
  lane_fuse.fusion "map" {
    // expected-error @+1 {{needs 1 linear indices}}
    lane_fuse.write %v to %x[] : f32, memref<4xf32>
  }
  return
}
