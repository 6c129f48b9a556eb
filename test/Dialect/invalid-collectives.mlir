// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @f(%v: f32) {
  // expected-error @+1 {{cluster size 48 is not a power of two within a wave; use 1, 2, 4, 8, 16, 32}}
  %r = lane.reduce add %v cluster(size = 48) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{cluster size 7 is not a power of two}}
  %r = lane.scan add %v cluster(size = 7) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{cluster stride 0 is not a power of two}}
  %r = lane.reduce add %v cluster(size = 4, stride = 0) : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{kind 'maxsi' does not apply to 'f32'; use one of: add, mul, minnumf}}
  %r = lane.reduce maxsi %v : f32
  return
}

// -----

func.func @f(%v: ui8) {
  // expected-error @+1 {{use signless integers}}
  %r = lane.reduce add %v : ui8
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{has both 'cluster' and 'workgroup'}}
  %r = lane.reduce add %v cluster(size = 4) workgroup : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{needs either a kind or a combiner region, but has neither}}
  %r = lane.reduce %v : f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{a kind takes one value, but there are 2}}
  %r:2 = lane.reduce add %v, %v : f32, f32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{it needs the left values, then the right}}
  %r:2 = lane.reduce %v, %v : f32, f32 {
  ^bb0(%a: f32, %b: f32):
    lane.yield %a : f32
  }
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{so it needs identity}}
  %r = lane.scan %v exclusive : f32 {
  ^bb0(%a: f32, %b: f32):
    lane.yield %a : f32
  }
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{only an exclusive scan with a combiner region takes}}
  %r = lane.scan add %v identity(%v : f32) : f32
  return
}

// -----

func.func @f(%v: f32, %m: memref<f32>) {
  // expected-error @+1 {{has side effects, so it cannot be in a combiner}}
  %r = lane.reduce %v : f32 { ^bb0(%a: f32, %b: f32): memref.store %a, %m[] : memref<f32>
    lane.yield %a : f32
  }
  return
}

// -----

func.func @f(%v: f32, %n: i32) {
  // expected-error @+1 {{it needs a minimum or maximum}}
  %r:2 = lane.arg_reduce add %v, %n : f32, i32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{that word is for integers}}
  %r = lane.sort %v unsigned : f32
  return
}

// -----

func.func @f(%v: vector<2xf32>, %n: i32) {
  // expected-error @+1 {{the payload needs one element for each key}}
  %r:2 = lane.sort %v with %n : vector<2xf32>, i32
  return
}

// -----

func.func @f(%v: f32) {
  // expected-error @+1 {{whose value is positive}}
  %r = lane.top_k 0 %v : f32
  return
}
