// RUN: lane-opt %s --allow-unregistered-dialect --lane-offload=target=sm90 --split-input-file --verify-diagnostics | FileCheck %s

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

func.func @gives(%a: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{computes a tensor, but cannot be offloaded; first lower 'my' to linalg}}
  %y = "my.all_reduce"(%a) : (tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
