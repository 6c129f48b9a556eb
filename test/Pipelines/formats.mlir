// RUN: lane-opt %s --lane-compile="target=gfx942 format=offload" | FileCheck %s --check-prefix=OFFLOAD
// OFFLOAD: gpu.binary @m {{.*}}#rocdl.target{{.*}}offload = "BC\C0\DE

// RUN: lane-opt %s --lane-compile="target=gfx942 format=assembly" | FileCheck %s --check-prefix=GCN
// RUN: lane-compile %s --target gfx942 --emit asm | FileCheck %s --check-prefix=GCN
// GCN: v_add_f32_dpp

// RUN: lane-opt %s --lane-compile="target=sm90 format=assembly" | FileCheck %s --check-prefix=PTX
// RUN: lane-opt %s --emit-bytecode | lane-compile - --target SM90 | FileCheck %s --check-prefix=PTX
// PTX: .target sm_90a
// PTX: shfl.sync.bfly

// RUN: lane-opt %s --lane-compile="target=gfx1250 format=bin" | FileCheck %s --check-prefix=ELF
// RUN: %if ptxas %{ lane-opt %s --lane-compile="target=sm90 format=bin" | FileCheck %s --check-prefix=ELF %}
// ELF: bin = "\7FELF

// RUN: %if ptxas %{ lane-opt %s --lane-compile="target=sm90 format=fatbin" | FileCheck %s --check-prefix=FATBIN %}
// FATBIN: #gpu.object<#nvvm.target<{{.*}}>, "P\EDU\BA

// RUN: lane-compile %s --target gfx942 --emit llvm | FileCheck %s --check-prefix=LLVM
// LLVM: define amdgpu_kernel void @k(

// RUN: lane-compile %s --target gfx942:sramecc+:xnack- --emit bin -o %t.hsaco
// RUN: llvm-readelf --notes %t.hsaco | FileCheck %s --check-prefix=NOTES
// NOTES: gfx942:sramecc+:xnack-

// An NVIDIA library brings its runtime and needs no LLVM. An AMD one asks for MLIR's.
// RUN: lane-compile %s --target sm90 --emit shared -o %t.so
// RUN: llvm-readelf --dynamic --dyn-syms %t.so | FileCheck %s --check-prefix=CUDA --implicit-check-not=LLVM --implicit-check-not=libcuda
// CUDA: {{[0-9]+}} _mlir_ciface_k_launch
// RUN: lane-compile %s --target gfx942 --emit shared -o %t.so
// RUN: llvm-nm --dynamic %t.so | FileCheck %s --check-prefix=ROCM
// ROCM: U mgpuLaunchKernel

gpu.module @m {
  gpu.func @k(%m: memref<64xf32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xf32>
    %r = lane.reduce add %v : f32
    memref.store %r, %m[%t] : memref<64xf32>
    gpu.return
  }
}
