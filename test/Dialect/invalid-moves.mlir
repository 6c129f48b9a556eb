// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @f(%v: f32) {
  // expected-error @+1 {{has a table of length 3; it must be a power of two}}
  %r = lane.permute %v [1, 0, 2] : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{has a table of length 0}}
  %r = lane.permute %v [] : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{table entry 1 is 2; entries are -1 or a lane from 0 to 1}}
  %r = lane.permute %v [1, 2] : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{table entry 0 is -2}}
  %r = lane.permute %v [-2, 0] : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{number is too large}}
  %r = lane.permute %v [4294967296, 0] : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{it needs the form (lane)[wave_size] -> (source)}}
  %r = lane.permute %v affine_map<(i, j) -> (i)> : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{row_shl has the argument 16; it takes 1 to 15}}
  %r = lane.dpp row_shl(16) %v : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{row_ror has the argument 0; it takes 1 to 15}}
  %r = lane.dpp row_ror(0) %v : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{quad_perm takes 4 argument(s), but has 2}}
  %r = lane.dpp quad_perm(0, 1) %v : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{maximum value is 15}}
  %r = lane.dpp row_mirror %v {row_mask = 16 : i32} : f32
  return
}

// -----

func.func @f(%v: f32, %n: i32) {
  // expected-error @+1 {{[xor, up, down, idx]}}
  %r:2 = lane.shuffle left %v, %n : f32
  return
}

// -----

func.func @f(%m: memref<f32>) {
  // expected-error @+1 {{must be integer, float, index or fixed-length vector of them}}
  %r = lane.permute %m [1, 0] : memref<f32>
  return
}

// -----

func.func @f(%v: vector<2x2xf32>) {
  // expected-error @+1 {{must be one-dimensional vector}}
  %r = lane.relayout %v row_major to col_major : vector<2x2xf32>
  return
}
