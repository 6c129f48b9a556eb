// RUN: lane-opt %s --lane-lower=target=sm90 --split-input-file --verify-diagnostics | FileCheck %s

memref.global "private" constant @weights : memref<2xf32> = dense<[1.0, 2.0]>

// CHECK-LABEL: func.func @host
// CHECK: %[[MARK:.*]] = llvm.call @lanewise_count_workspaces()
// CHECK: llvm.call @lanewise_count_multiprocessors()
// CHECK: llvm.call @lanewise_take_workspace(
// CHECK: llvm.call @lanewise_copy_constant(
// CHECK: llvm.call @lanewise_release_workspaces(%[[MARK]])
func.func @host() -> memref<2xf32> {
  %count = lane.multiprocessors
  %memory = lane.workspace %count
  %weights = lane.device_constant @weights : memref<2xf32>
  return %weights : memref<2xf32>
}

// -----

gpu.module @m {
  gpu.func @k(%out: memref<index>) kernel {
    // expected-error @+1 {{runs only in a host function}}
    %count = lane.multiprocessors
    memref.store %count, %out[] : memref<index>
    gpu.return
  }
}

// -----

memref.global "private" @state : memref<2xf32> = dense<0.0>
func.func @mutable() {
  // expected-error @+1 {{constant}}
  %state = lane.device_constant @state : memref<2xf32>
  return
}
