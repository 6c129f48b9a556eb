// RUN: lane-opt %s --lane-lower=target=sm90 --split-input-file --verify-diagnostics

func.func @f(%v: f32) {
  // expected-error @+1 {{the sizes allowed are 1, 2, 4, 8, 16, 32}}
  %r = lane.reduce add %v cluster(size = 64) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{the sizes allowed are 1, 2, 4, 8}}
  %r = lane.scan add %v cluster(size = 16, stride = 4) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{has a map that cannot be evaluated}}
  %r = lane.permute %v affine_map<(i)[n] -> (i floordiv (n - 32))> : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{makes lane 0 read lane 2, outside its cluster}}
  %r = lane.permute %v [2, 3, 0, 1] cluster(size = 2) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{asks for 9 keys, but its cluster has only 8 lanes}}
  %r = lane.top_k 9 %v cluster(size = 8) : f32
  return
}

// -----

func.func @f(%v: vector<8xf32>) {
  // expected-error @+1 {{has 8 elements, but its cluster has only 4 lanes}}
  %r = lane.reduce_scatter add %v cluster(size = 4) : vector<8xf32>
  return
}

// -----

func.func @f(%v: vector<2048xf32>) {
  // expected-error @+1 {{a lane can hold at most 1024 elements}}
  %r = lane.reduce add %v : vector<2048xf32>
  return
}

// -----

func.func @f(%v: f32) {
  %c32 = arith.constant 32 : i32
  // expected-error @+1 {{has the offset 32}}
  %r:2 = lane.shuffle xor %v, %c32 : f32
  return
}

// -----

func.func @f(%v: f32) {
  %c4 = arith.constant 4 : index
  %lane = gpu.lane_id
  %low = arith.cmpi ult, %lane, %c4 : index
  scf.if %low {
    %fine = lane.reduce add %v cluster(size = 4) : f32
    // expected-error @+1 {{a branch lets only some reach it; add 'partial'}}
    %r = lane.reduce add %v cluster(size = 8) : f32
  }
  return
}

// -----

gpu.module @m {
  gpu.func @k(%v: f32) kernel attributes {known_block_size = array<i32: 45, 1, 1>} {
    // expected-error @+1 {{a block of 45 threads leaves 13 in its last subgroup}}
    %r = lane.reduce add %v : f32
    gpu.return
  }
}
