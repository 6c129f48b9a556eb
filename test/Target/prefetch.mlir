// A prefetch of global memory reaches the L2 cache on NVIDIA's chips. Any other is dropped.

// RUN: lane-compile %s --target sm75 | FileCheck %s --implicit-check-not=prefetch
// RUN: lane-compile %s --target sm90 | FileCheck %s --implicit-check-not=prefetch
// RUN: lane-compile %s --target gfx942 | not grep -i 'prefetch '

// CHECK: prefetch.L2 [
// CHECK: prefetch.global.L2 [
gpu.module @m {
  gpu.func @k(%any: memref<?xf32>, %global: memref<?xf32, 1>, %i: index)
      workgroup(%shared: memref<64xf32, #gpu.address_space<workgroup>>) kernel {
    memref.prefetch %any[%i], read, locality<2>, data : memref<?xf32>
    memref.prefetch %global[%i], write, locality<0>, data : memref<?xf32, 1>
    memref.prefetch %any[%i], read, locality<2>, instr : memref<?xf32>
    memref.prefetch %shared[%i], read, locality<2>, data : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.return
  }
}
