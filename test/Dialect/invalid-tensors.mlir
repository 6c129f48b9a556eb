// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{runs along dimension 1, but its inputs have 1, counted from 0}}
  %y = lane.tensor_scan dimension(1) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    lane.yield %a : f32
  }
  return
}

// -----

func.func @start(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a tensor to start 'from' for each input}}
  %y = lane.tensor_scan dimension(0) exclusive ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    lane.yield %a : f32
  }
  return
}

// -----

func.func @comparator(%x: tensor<4xf32>) {
  // expected-error @+1 {{must end in a lane.yield of ('i1')}}
  %y = lane.tensor_sort dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    lane.yield %a : f32
  }
  return
}

// -----

func.func @k(%x: tensor<4xi1>, %top: tensor<5xi1>) {
  // expected-error @+1 {{dimension 0 of operand 1 must not exceed dimension 0 of operand 0, but they are 5 and 4}}
  %y = lane.tensor_top_k dimension(0) ins(%x : tensor<4xi1>) outs(%top : tensor<5xi1>) {
  ^bb0(%a: i1, %b: i1):
    lane.yield %a : i1
  }
  return
}

// -----

func.func @dimensions(%x: tensor<4xi32>) {
  // expected-error @+1 {{needs one or more distinct dimensions below 1, and a tensor of indices for each}}
  %y = lane.tensor_scatter dimensions [1] ins(%x : tensor<4xi32>) at(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) {
  ^bb0(%a: i32, %b: i32):
    lane.yield %b : i32
  }
  return
}

// -----

func.func @batch(%x: tensor<4xi32>, %at: tensor<3xi32>) {
  // expected-error @+1 {{dimension 0 of operand 1 must equal dimension 0 of operand 0, but they are 3 and 4}}
  %y = lane.tensor_scatter dimensions [0] ins(%x : tensor<4xi32>) at(%at : tensor<3xi32>) outs(%x : tensor<4xi32>) {
  ^bb0(%a: i32, %b: i32):
    lane.yield %b : i32
  }
  return
}

// -----

func.func @indices(%flags: memref<4xi32>) {
  // expected-error @+1 {{has 0 indices; its memory needs 1}}
  %seen = lane.atomic_load %flags[] : memref<4xi32>
  return
}

// -----

func.func @fence() {
  // expected-error @+1 {{orders nothing; say 'acquire', 'release' or both}}
  lane.fence workgroup
  return
}
