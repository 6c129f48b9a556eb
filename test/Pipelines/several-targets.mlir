// RUN: lane-opt %s --lane-compile=format=assembly | FileCheck %s
// CHECK: gpu.binary @both
// CHECK-SAME: sm_80
// CHECK-SAME: redux.sync.add
// CHECK-SAME: gfx942
// CHECK-SAME: v_add_u32_dpp

// RUN: rm -rf %t && mkdir %t
// RUN: lane-compile %s -o %t/k.s
// RUN: grep redux.sync %t/k.both.sm80.s
// RUN: grep v_add_u32_dpp %t/k.both.gfx942.s

gpu.module @both [#nvvm.target<chip = "sm_80", features = "+ptx78">, #rocdl.target<chip = "gfx942">] {
  gpu.func @k(%m: memref<64xi32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi32>
    %r = lane.reduce add %v : i32
    memref.store %r, %m[%t] : memref<64xi32>
    gpu.return
  }
}
