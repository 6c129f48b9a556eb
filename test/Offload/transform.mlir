// RUN: lane-opt %s --transform-interpreter --split-input-file --verify-diagnostics | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --transform-interpreter --split-input-file --verify-diagnostics | FileCheck %s

// Handles to other functions, and to what is in the unchanged ones, stay.
// CHECK-LABEL: func.func @chosen(%arg0: memref
// CHECK-SAME: attributes {done}
// CHECK: gpu.launch_func
// CHECK: func.func @caller(%arg0: tensor
// CHECK-SAME: attributes {seen}
// CHECK: call @chosen({{[^{]*}}) : (memref
// CHECK: func.func @other
// CHECK-NEXT: math.exp %arg0 {seen}
!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @chosen(%a: !t, %b: !t) -> !t {
    %r = arith.addf %a, %b : !t
    return %r : !t
  }
  func.func @caller(%a: !t, %b: !t) -> !t {
    // expected-remark @+1 {{copies its tensors}}
    %r = call @chosen(%a, %b) : (!t, !t) -> !t
    return %r : !t
  }
  func.func @other(%a: !t, %b: !t) -> !t {
    %r = math.exp %a : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %chosen, %caller, %other = transform.split_handle %f : (!any) -> (!any, !any, !any)
    %ops = transform.structured.match ops{["func.call", "math.exp"]} in %root : (!any) -> !any
    %done = transform.lane.offload %chosen target "gfx1100" wave 64 tf32 : (!any) -> !any
    transform.annotate %done "done" : !any
    transform.annotate %caller "seen" : !any
    transform.annotate %ops "seen" : !any
    transform.yield
  }
}

// -----

// No other op joins a fusion, from either side.
// CHECK-LABEL: func.func @apart
// CHECK-COUNT-3: gpu.launch_func
// CHECK-NOT: gpu.launch_func
!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @apart(%a: !t, %b: !t) -> !t {
    %x = math.exp %a : !t
    %y = arith.addf %x, %b {pick} : !t
    %z = arith.mulf %y, %y {pick} : !t
    %r = math.tanh %z : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

// CHECK-LABEL: func.func @softmax
// CHECK-COUNT-2: gpu.launch_func
// CHECK-NOT: gpu.launch_func
!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @softmax(%a: !t, %b: !t) -> !t {
    %x = arith.addf %a, %b {pick} : !t
    %y = linalg.softmax {pick} dimension(1) ins(%x : !t) outs(%a : !t) -> !t
    %r = math.tanh %y : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    transform.lane.set_schedule %ops {threads = 32} : !any
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

// Each inlined copy is a fusion of its own.
// CHECK-LABEL: func.func @twice
// CHECK-COUNT-2: gpu.launch_func
// CHECK-NOT: gpu.launch_func
!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func private @step(%a: !t, %b: !t) -> !t {
    %x = math.exp %a {pick} : !t
    %r = arith.addf %x, %b {pick} : !t
    return %r : !t
  }
  func.func @twice(%a: !t, %b: !t) -> !t {
    %x = call @step(%a, %b) : (!t, !t) -> !t
    %r = call @step(%x, %b) : (!t, !t) -> !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    %f = transform.structured.match ops{["func.func"]} attributes {sym_name = "twice"} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

// CHECK-LABEL: func.func @siblings
// CHECK: gpu.launch_func
// CHECK-NOT: gpu.launch_func
!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @siblings(%a: !t, %b: !t) -> (!t, !t) {
    %x = math.exp %a {pick} : !t
    %y = math.tanh %a {pick} : !t
    return %x, %y : !t, !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %b: !t) -> !t {
    // expected-error @+1 {{cannot share a kernel with another of its fusion. It is stored, as it and its first user were not chosen}}
    %x = math.exp %a {pick} : !t
    %y = math.tanh %x : !t
    // expected-note @+1 {{the other is here}}
    %r = math.sin %y {pick} : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %b: !t) -> !t {
    // expected-error @+1 {{It is stored, as its first user's kernel has a product of other operands}}
    %x = linalg.matmul {pick} ins(%a, %a : !t, !t) outs(%a : !t) -> !t
    // expected-note @+1 {{the other is here}}
    %r = linalg.matmul {pick} ins(%x, %b : !t, !t) outs(%b : !t) -> !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    %done = transform.lane.offload %f target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %b: !t) -> !t {
    // expected-note @+1 {{this op is in the handle}}
    %r = math.exp %a {pick} : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    transform.lane.fuse %ops : !any
    // expected-error @+1 {{an op can be in only one fusion}}
    transform.lane.fuse %ops : !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %b: !t) -> !t {
    // expected-note @+1 {{this op is in the handle}}
    %r = math.exp %a {pick} : !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    // expected-error @+1 {{only a func.func with a body}}
    %done = transform.lane.offload %ops target "sm90" : (!any) -> !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  // expected-note @+1 {{this op is in the handle}}
  func.func @f(%a: !t, %b: !t) -> !t {
    return %a : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    // expected-error @+1 {{leave out 'func.func'}}
    transform.lane.fuse %f : !any
    transform.yield
  }
}

// -----

!any = !transform.any_op
!t = tensor<64x64xf32>
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %b: !t) -> !t {
    // expected-note @+1 {{this op is in the handle}}
    %r = linalg.transpose ins(%a : !t) outs(%b : !t) permutation = [1, 0] {pick}
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %ops = transform.structured.match attributes {pick} in %root : (!any) -> !any
    // expected-error @+1 {{none of these ops computes elements}}
    transform.lane.set_schedule %ops {threads = 32} : !any
    transform.yield
  }
}
