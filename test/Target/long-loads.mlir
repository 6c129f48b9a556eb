// LLVM would copy this vector byte by byte after the barrier, when another thread may have changed it.
// RUN: lane-compile %s --target sm90 | FileCheck %s
// CHECK: ld.global
// CHECK: bar.sync
// CHECK-NOT: ld.global

!row = vector<32xf32>
gpu.module @m {
  gpu.func @k(%m: memref<?x!row>, %other: index) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<?x!row>
    gpu.barrier
    memref.store %v, %m[%other] : memref<?x!row>
    gpu.return
  }
}
