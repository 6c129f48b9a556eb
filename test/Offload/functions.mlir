// RUN: lane-opt %s --lane-offload="target=sm90 functions=chosen,hidden" --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=lane_fuse --implicit-check-not=@ours
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --verify-diagnostics \
// RUN:   --pass-pipeline='builtin.module(lane-offload{target=gfx942 functions=chosen,hidden})' | FileCheck %s

// CHECK: ml_program.global private @weights
// CHECK: ml_program.global private mutable @state
// CHECK: ml_program.global private @unused
ml_program.global private @weights(dense<[1.0, 2.0]> : tensor<2xf32>) : tensor<2xf32>
ml_program.global private mutable @state(dense<0.0> : tensor<2xf32>) : tensor<2xf32>
ml_program.global private @unused(1 : i32) : i32

// CHECK-LABEL: func.func private @inner(%arg0: tensor<2xf32>)
// CHECK-NEXT: arith.negf
func.func private @inner(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.negf %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func private @shared(%arg0: tensor<2xf32>)
// CHECK-NEXT: ml_program.global_load_const @weights
// CHECK-NEXT: call @inner
func.func private @shared(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = ml_program.global_load_const @weights : tensor<2xf32>
  %y = call @inner(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = arith.mulf %y, %w : tensor<2xf32>
  return %z : tensor<2xf32>
}

func.func private @ours(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = call @shared(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @chosen(%arg0: memref<2xf32>
// CHECK: ml_program.global_load @state
// CHECK: gpu.launch_func
func.func @chosen(%x: tensor<2xf32>) -> tensor<2xf32> {
  %s = ml_program.global_load @state : tensor<2xf32>
  %y = call @ours(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = arith.addf %y, %s : tensor<2xf32>
  return %z : tensor<2xf32>
}

// CHECK-LABEL: func.func private @hidden(%arg0: memref<2xf32>
// CHECK: gpu.launch_func
func.func private @hidden(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.mulf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @caller(%arg0: tensor<2xf32>)
// CHECK: call @shared
// CHECK: bufferization.to_buffer
// CHECK: call @chosen({{.*}}) : (memref<2xf32>, memref<2xf32>) -> ()
// CHECK: %[[Z:.*]] = bufferization.to_tensor
// CHECK: ml_program.global_store @state = %[[Z]]
func.func @caller(%x: tensor<2xf32>) {
  %y = call @shared(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // expected-remark @+1 {{this call copies its tensors to the GPU and back}}
  %z = call @chosen(%y) : (tensor<2xf32>) -> tensor<2xf32>
  ml_program.global_store @state = %z : tensor<2xf32>
  return
}

// CHECK: func.func private @print(tensor<2xf32>)
func.func private @print(tensor<2xf32>)

// CHECK-LABEL: func.func @other
// CHECK: memref.alloc()
// CHECK: gpu.launch
// CHECK-NEXT: linalg.fill
// CHECK: memref.dealloc
func.func @other(%v: f32, %n: index) {
  %m = memref.alloc() : memref<2xf32>
  gpu.launch blocks(%i, %j, %k) in (%a = %n, %b = %n, %c = %n) threads(%x, %y, %z) in (%d = %n, %e = %n, %f = %n) {
    linalg.fill ins(%v : f32) outs(%m : memref<2xf32>)
    gpu.terminator
  }
  memref.dealloc %m : memref<2xf32>
  return
}
