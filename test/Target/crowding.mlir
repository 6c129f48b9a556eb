// LLVM's usual register allocator takes a minute over the longest value, and copes with a short one.

// RUN: lane-compile %s --target gfx942 --emit bin -o %t.hsaco 2>&1 | FileCheck %s
// RUN: sed s/1024x/64x/ %s | lane-compile --target gfx942 -o %t.s 2>&1 | count 0

!value = vector<1024xf32>
gpu.module @m {
  // CHECK: crowding.mlir:[[@LINE+1]]:3: remark: this function holds far more values than there are registers
  gpu.func @k(%m: memref<?x!value>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<?x!value>
    %r = lane.permute %v [1, 0] : !value
    memref.store %r, %m[%t] : memref<?x!value>
    gpu.return
  }
}
