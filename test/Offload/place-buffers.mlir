// RUN: lane-opt %s --lane-place-buffers=explain --split-input-file --verify-diagnostics | FileCheck %s

// The third buffer takes the place of the first.
// CHECK-LABEL: func.func @chain
// CHECK-NOT: lane_fuse.pending
// CHECK: %[[ALL:.*]] = lane.workspace
// CHECK: memref.view %[[ALL]][%c0]
// CHECK-COUNT-3: gpu.launch_func async
// CHECK-NEXT: gpu.wait
// CHECK-LABEL: func.func @read
// CHECK: gpu.alloc host_shared
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @step(%from: memref<64xf32>, %to: memref<64xf32>) kernel {
      gpu.return
    }
  }
  // expected-remark @+1 {{summary of 'chain': 3 launches, 512 bytes of workspace, 0 copies and 0 waits}}
  func.func @chain(%x: memref<64xf32>) attributes {lane_fuse.pending} {
    %1 = arith.constant 1 : index
    %a = memref.alloc() : memref<64xf32>
    gpu.launch_func @kernels::@step blocks in (%1, %1, %1) threads in (%1, %1, %1) args(%x : memref<64xf32>, %a : memref<64xf32>)
    %b = memref.alloc() : memref<64xf32>
    gpu.launch_func @kernels::@step blocks in (%1, %1, %1) threads in (%1, %1, %1) args(%a : memref<64xf32>, %b : memref<64xf32>)
    %c = memref.alloc() : memref<64xf32>
    gpu.launch_func @kernels::@step blocks in (%1, %1, %1) threads in (%1, %1, %1) args(%b : memref<64xf32>, %c : memref<64xf32>)
    return
  }

  // What the host reads cannot be in the workspace.
  // expected-remark @+1 {{summary of 'read': 1 launch, 0 bytes of workspace, 0 copies and 1 wait}}
  func.func @read(%x: memref<64xf32>) -> f32 attributes {lane_fuse.pending} {
    %1 = arith.constant 1 : index
    %a = memref.alloc() : memref<64xf32>
    gpu.launch_func @kernels::@step blocks in (%1, %1, %1) threads in (%1, %1, %1) args(%x : memref<64xf32>, %a : memref<64xf32>)
    %y = memref.load %a[%1] : memref<64xf32>
    return %y : f32
  }
}

// -----

!view = memref<4xf32, strided<[2]>>
func.func @strided(%x: !view {lane.tensor}, %i: index) -> f32 attributes {lane_fuse.pending} {
  // expected-error @+1 {{uses argument 0 on the host, which can reach only dense tensors}}
  %y = memref.load %x[%i] : !view
  return %y : f32
}
