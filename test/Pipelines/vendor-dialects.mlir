// The nvgpu dialect, and the NVVM ops that stand for inline assembly, reach PTX.
// RUN: lane-compile %s --target sm90 | FileCheck %s

gpu.module @m {
  gpu.func @k(%data: memref<32xf32>, %barrier: !llvm.ptr<3>, %phase: i32)
      workgroup(%near: memref<32xf32, 3>) kernel {
    %me = gpu.thread_id x
    // CHECK: cp.async.ca.shared.global
    %copy = nvgpu.device_async_copy %data[%me], %near[%me], 1 : memref<32xf32> to memref<32xf32, 3>
    // CHECK: mbarrier.try_wait.parity.shared
    nvvm.mbarrier.try_wait.parity %barrier, %phase, %phase : !llvm.ptr<3>, i32, i32
    gpu.return
  }
}
