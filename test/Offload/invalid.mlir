// RUN: lane-opt %s --lane-offload=target=gfx942 --split-input-file --verify-diagnostics

// expected-error @+1 {{offloading needs ranked, dense tensors of numbers}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  // expected-error @+1 {{is recursive, and so cannot be inlined}}
  %z = call @recursive(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// -----

func.func @named(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
// expected-error @+1 {{this name is needed for the function that gives the sizes}}
func.func private @named_sizes()

// -----

func.func @schedule_of_map(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{it has 'threads'; the fields are repeats}}
  %y = linalg.exp {lane.schedule = {threads = 4}} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @schedule_of_transpose(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{computes no elements, and so takes no lane.schedule}}
  %y = linalg.transpose ins(%x : tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) permutation = [1, 0] {lane.schedule = {threads = 4}}
  return %y : tensor<4x4xf32>
}

// -----

func.func @two_schedules(%x: tensor<4x64xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  // expected-note @+1 {{the other is here}}
  %e = math.exp %x {lane.schedule = {threads = 4}} : tensor<4x64xf32>
  // expected-error @+1 {{shares its kernel with one that has another lane.schedule}}
  %y = linalg.reduce { arith.addf } ins(%e : tensor<4x64xf32>) outs(%start : tensor<4xf32>) dimensions = [1] {lane.schedule = {threads = 8}}
  return %y : tensor<4xf32>
}

// -----

!t = tensor<64x64xf32>
func.func @word_for_number(%x: !t) -> !t {
  // expected-error @+1 {{its swap must be from 0 to 1, but is "yes"}}
  %y = linalg.matmul {lane.schedule = {tile = [64, 64, 16], swap = "yes"}} ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return %y : !t
}

// -----

func.func @lane_op(%a: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %r = linalg.map ins(%a : tensor<2x64xf32>) outs(%a : tensor<2x64xf32>) (%x: f32, %o: f32) {
    // expected-error @+1 {{is in the body of 'linalg.map', whose elements belong to no particular threads}}
    %y = lane.reduce add %x cluster(size = 4) : f32
    linalg.yield %y : f32
  }
  return %r : tensor<2x64xf32>
}

// -----

func.func private @whose() -> index {
  // expected-error @+1 {{is in the body of 'tensor.generate'}}
  %t = gpu.thread_id x
  return %t : index
}
func.func @thread_through_call() -> tensor<64xindex> {
  %r = tensor.generate {
  ^bb0(%i: index):
    %t = func.call @whose() : () -> index
    tensor.yield %t : index
  } : tensor<64xindex>
  return %r : tensor<64xindex>
}

// -----

// expected-error @+1 {{has no value of its own type in this module}}
ml_program.global private @weights(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>
func.func @extern() -> tensor<4xf32> {
  %w = ml_program.global_load_const @weights : tensor<4xf32>
  return %w : tensor<4xf32>
}

// -----

// expected-error @+1 {{a dense tensor of numbers with static sizes}}
ml_program.global private mutable @cache : tensor<?xf32>
func.func @growing(%x: tensor<?xf32>) {
  ml_program.global_store @cache = %x : tensor<?xf32>
  return
}

// -----

!t = tensor<64x64xf32>
func.func @misspelled(%x: !t) -> !t {
  // expected-error @+1 {{lane.schedule}}
  %y = linalg.matmul {lane.shedule = {tile = [64, 64, 16]}} ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return %y : !t
}

// -----

func.func @contradiction(%x: tensor<8xf32>) -> tensor<9xf32> {
  %open = tensor.cast %x : tensor<8xf32> to tensor<?xf32>
  // expected-error @+1 {{a cast may only hide sizes or show them}}
  %y = tensor.cast %open : tensor<?xf32> to tensor<9xf32>
  return %y : tensor<9xf32>
}
