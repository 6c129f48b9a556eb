// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @f(%m: memref<8xf32>) {
  // expected-error @+1 {{needs a memref of rank 2 or more}}
  %r = lane.is_layout row_major %m : memref<8xf32>
  return
}

// -----

func.func @f(%m: memref<8x4xf32, strided<[8, 2]>>) {
  // expected-error @+1 {{found no contiguous dimension}}
  %r = lane.is_layout row_major %m : memref<8x4xf32, strided<[8, 2]>>
  return
}

// -----

func.func @f(%m: memref<8x4xf32>) {
  // expected-error @+1 {{operand a has no dimension n}}
  %r = lane.is_major n of a %m : memref<8x4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{unknown vendor 'intel'; use one of: generic, nvidia, amd}}
  %r = lane.target_is vendor "intel"
  return
}

// -----

// expected-error @+1 {{did you mean 'sm90'}}
module attributes {lane.target = #lane.target<"sm9O">} {}

// -----

// expected-error @+1 {{64}}
module attributes {lane.target = #lane.target<"sm90", wave = 64>} {}

// -----

// expected-error @+1 {{#lane.target}}
module attributes {lane.target = "sm90"} {}
