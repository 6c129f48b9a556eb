// RUN: lane-opt %s --allow-unregistered-dialect --lane-offload=target=sm90 --split-input-file --verify-diagnostics | FileCheck %s
// RUN: mlir-opt %s --allow-unregistered-dialect --load-dialect-plugin=%plugin --split-input-file --verify-diagnostics \
// RUN:   --pass-pipeline='builtin.module(lane-offload{target=gfx942})' | FileCheck %s

// CHECK-LABEL: func.func @stays
// CHECK: "my.log"
// CHECK: gpu.launch_func
// CHECK: gpu.wait [
// CHECK: "my.log"
func.func @stays(%a: tensor<64xf32>) -> tensor<64xf32> {
  "my.log"() : () -> ()
  %r = arith.mulf %a, %a : tensor<64xf32>
  %s = scf.execute_region -> tensor<64xf32> no_inline {
    %t = arith.addf %r, %a : tensor<64xf32>
    scf.yield %t : tensor<64xf32>
  }
  "my.log"() : () -> ()
  return %s : tensor<64xf32>
}

// -----

// CHECK: gpu.func
// CHECK: "my.scalar"
// CHECK-LABEL: func.func @in_body
func.func @in_body(%a: tensor<64xf32>) -> tensor<64xf32> {
  // expected-remark @+1 {{its body has effects on memory}}
  %r = linalg.map ins(%a : tensor<64xf32>) outs(%a : tensor<64xf32>) (%x: f32, %o: f32) {
    %y = "my.scalar"(%x) : (f32) -> f32
    linalg.yield %y : f32
  }
  return %r : tensor<64xf32>
}

// -----

// The op sees the workspace and the argument themselves, and its constant.
// CHECK-LABEL: func.func @gives
// CHECK-SAME: (%[[A:[^:]*]]: memref<64xf32>
// CHECK-NOT: gpu.memcpy
// CHECK: gpu.launch_func
// CHECK: gpu.wait [
// CHECK: %[[X:.*]] = bufferization.to_tensor %view restrict :
// CHECK: %[[B:.*]] = bufferization.to_tensor %[[A]] restrict :
// CHECK: %[[C:.*]] = arith.constant dense<[0, 1]>
// CHECK: %[[Y:.*]] = "my.all_reduce"(%[[X]], %[[B]], %[[C]])
// CHECK: %[[M:.*]] = bufferization.to_buffer %[[Y]] : tensor<64xf32> to memref<64xf32>
// CHECK: gpu.launch_func {{.*}}%[[M]]
// CHECK-NOT: {{@copy|memcpy}}
// CHECK: return
// CHECK-NOT: func.func private
func.func @gives(%a: tensor<64xf32>) -> tensor<64xf32> {
  %group = arith.constant dense<[0, 1]> : tensor<2xi32>
  %x = arith.mulf %a, %a : tensor<64xf32>
  %y = "my.all_reduce"(%x, %a, %group) : (tensor<64xf32>, tensor<64xf32>, tensor<2xi32>) -> tensor<64xf32>
  %r = arith.addf %y, %a : tensor<64xf32>
  return %r : tensor<64xf32>
}

// -----

// CHECK-LABEL: func.func @regions
// CHECK: gpu.launch_func
// CHECK: %[[X:.*]] = bufferization.to_tensor
// CHECK: %[[Y:.*]] = "my.scan"() ({
// CHECK-NEXT: ^bb0(%[[L:.*]]: tensor<64xf32>):
// CHECK-NEXT: arith.addf %[[L]], %[[X]] : tensor<64xf32>
// CHECK: %[[Z:.*]] = "my.shard"(%[[Y]])
// CHECK: "my.gather"(%[[Z]])
// CHECK: gpu.launch_func
func.func @regions(%a: tensor<64xf32>) -> tensor<64xf32> {
  %x = arith.mulf %a, %a : tensor<64xf32>
  %y = "my.scan"() ({
  ^bb0(%l: tensor<64xf32>):
    %sum = arith.addf %l, %x : tensor<64xf32>
    "my.yield"(%sum) : (tensor<64xf32>) -> ()
  }) : () -> tensor<64xf32>
  %z = "my.shard"(%y) : (tensor<64xf32>) -> tensor<*xf32>
  %w = "my.gather"(%z) : (tensor<*xf32>) -> tensor<64xf32>
  %r = arith.negf %w : tensor<64xf32>
  return %r : tensor<64xf32>
}

// -----

// CHECK: func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
// CHECK-LABEL: func.func @registered
// CHECK: gpu.launch_func
// CHECK: %[[Y:.*]] = tosa.exp
// CHECK: call @elsewhere(%[[Y]])
// CHECK: gpu.launch_func
func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
func.func @registered(%a: tensor<4xf32>) -> tensor<4xf32> {
  %x = arith.mulf %a, %a : tensor<4xf32>
  %y = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  %z = call @elsewhere(%y) : (tensor<4xf32>) -> tensor<4xf32>
  %r = arith.negf %z : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// The sizes are known without the op, which must not run twice.
// CHECK-LABEL: func.func @dynamic(
// CHECK: "my.all_reduce"
// CHECK-LABEL: func.func @dynamic_sizes(
// CHECK-NOT: "my.all_reduce"
func.func @dynamic(%a: tensor<?xf32>) -> tensor<?xf32> {
  %y = "my.all_reduce"(%a) : (tensor<?xf32>) -> tensor<?xf32>
  %r = arith.addf %y, %a : tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

func.func @decides(%a: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{'my.unique' op decides the size of a result of 'decides'}}
  %y = "my.unique"(%a) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// Upstream takes an unregistered op with one region for a table of symbols.
// CHECK-LABEL: func.func @scope
// CHECK: gpu.launch_func
// CHECK: "my.scope"
// CHECK-NEXT: linalg.exp
// CHECK-NEXT: "my.send"
ml_program.global private @scale(dense<2.0> : tensor<4xf32>) : tensor<4xf32>
func.func @scope(%a: tensor<4xf32>) {
  %scale = ml_program.global_load_const @scale : tensor<4xf32>
  %x = arith.mulf %a, %scale : tensor<4xf32>
  // expected-remark @+1 {{the linalg ops within 'my.scope' are not offloaded}}
  "my.scope"() ({
    %y = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
    "my.send"(%y) : (tensor<4xf32>) -> ()
    "my.end"() : () -> ()
  }) : () -> ()
  return
}

// -----

// The first result may be a view of the workspace, which a kernel then reuses.
// CHECK-LABEL: func.func @later
// CHECK: %[[Y:.*]] = "my.view"
// CHECK: %[[M:.*]] = bufferization.to_buffer %[[Y]] :
// CHECK: gpu.launch_func
// CHECK: %[[T:.*]] = bufferization.to_tensor %[[M]]
// CHECK: "my.send"(%[[T]],
func.func @later(%a: tensor<4xf32>) {
  %x = arith.mulf %a, %a : tensor<4xf32>
  %y = "my.view"(%x) : (tensor<4xf32>) -> tensor<2x2xf32>
  %z = arith.negf %a : tensor<4xf32>
  "my.send"(%y, %z) : (tensor<2x2xf32>, tensor<4xf32>) -> ()
  return
}
