// RUN: lane-opt %s --lane-prepare-tensors --split-input-file --verify-diagnostics | FileCheck %s

// Calls are inlined, ops are generics, and sizes are compared at the entry.
// CHECK-NOT: @square
// CHECK: func.func @f(%[[A:.*]]: memref<?xf32> {lane.tensor}, %[[B:.*]]: memref<?xf32> {lane.tensor}, %[[R:.*]]: memref<?xf32> {lane.result}) attributes {lane_fuse.pending}
// CHECK: cf.assert {{.*}} must have the size that its other operands give
// CHECK-COUNT-2: linalg.generic
// CHECK: bufferization.materialize_in_destination {{.*}} in writable %[[R]]
// CHECK: func.func @f_sizes(
func.func private @square(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.mulf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %x = call @square(%a) : (tensor<?xf32>) -> tensor<?xf32>
  %y = arith.addf %x, %b : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// A donated result gets no argument and no sizes, and a view may start anywhere.
// CHECK-LABEL: func.func @state
// CHECK-SAME: (%[[X:.*]]: memref<?xf32> {lane.donate = 0 : i64, lane.tensor}, %{{.*}}: memref<?xf32, strided<[2], offset: ?>> {lane.tensor}) attributes
// CHECK-NOT: argument 1 must start
// CHECK: in writable %[[X]]
// CHECK-NOT: @state_sizes
func.func @state(%x: tensor<?xf32> {lane.donate = 0},
                 %y: tensor<?xf32> {bufferization.buffer_layout = strided<[2], offset: ?>}) -> tensor<?xf32> {
  %r = arith.addf %x, %y : tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// CHECK: func.func @no_work(%{{.*}}: f32) -> f32 {
func.func @no_work(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{argument 0 of 'f' has lane.donate, but 1 : i64 is not the number of a result; there are 1}}
func.func @f(%x: tensor<4xf32> {lane.donate = 1}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{is 'tensor<4xf32>' while result 0 is 'tensor<4xf16>'; give both one type}}
func.func @f(%x: tensor<4xf32> {lane.donate = 0}, %y: tensor<4xf16>) -> tensor<4xf16> {
  return %y : tensor<4xf16>
}

// -----

// expected-error @+1 {{argument 1 of 'f' has lane.donate, but result 0 is stored over argument 0 already}}
func.func @f(%x: tensor<4xf32> {lane.donate = 0}, %y: tensor<4xf32> {lane.donate = 0}) -> tensor<4xf32> {
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{has lane.donate, but is no tensor}}
func.func @f(%x: memref<4xf32> {lane.donate = 0}, %y: tensor<4xf32>) -> tensor<4xf32> {
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{has no attribute 'lane.donates'; did you mean 'lane.donate'?}}
func.func @f(%x: tensor<4xf32> {lane.donates = 0}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{write one with a stride for each dimension}}
func.func @f(%x: tensor<4x4xf32> {bufferization.buffer_layout = strided<[1]>}) -> tensor<4x4xf32> {
  return %x : tensor<4x4xf32>
}
