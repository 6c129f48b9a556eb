// RUN: lane-opt %s --lane-offload=target=gfx942 --split-input-file --verify-diagnostics

// expected-error @+1 {{offloading needs ranked, dense tensors of numbers}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

func.func private @elsewhere() -> tensor<4xf32>
func.func @external() -> tensor<4xf32> {
  // expected-error @+1 {{takes a tensor from a function with no body}}
  %x = call @elsewhere() : () -> tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  // expected-error @+1 {{is recursive, and so cannot be inlined}}
  %z = call @recursive(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// -----

func.func @foreign(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{first lower 'tosa' to linalg}}
  %y = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @named(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
// expected-error @+1 {{this name is needed for the function that gives the sizes}}
func.func private @named_sizes()

// -----

func.func @ignored(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-warning @+1 {{lane.schedule is ignored}}
  %y = linalg.exp {lane.schedule = {threads = 4}} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
