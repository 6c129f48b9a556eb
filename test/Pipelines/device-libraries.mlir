// RUN: not lane-compile %s --target sm90 2>&1 | FileCheck %s --check-prefix=CUDA
// RUN: not lane-compile %s --target gfx942 2>&1 | FileCheck %s --check-prefix=ROCM
// CUDA: device-libraries.mlir:{{.*}} error: a kernel needs '__nv_exp' from CUDA's libdevice
// ROCM: device-libraries.mlir:{{.*}} error: a kernel needs '__ocml_exp_f64' from ROCm's device libraries

gpu.module @m {
  gpu.func @k(%v: f64, %out: memref<f64>) kernel {
    %r = math.exp %v : f64
    memref.store %r, %out[] : memref<f64>
    gpu.return
  }
}
