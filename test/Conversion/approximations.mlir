// With `afn`, math takes the chip's own approximate instruction.

// RUN: lane-compile %s --target sm90 | FileCheck %s --check-prefix=PTX
// RUN: lane-compile %s --target gfx942 | FileCheck %s --check-prefix=GCN

gpu.module @m {
  // PTX-LABEL: .entry fast_exp2(
  // PTX: ld.global
  // PTX-NEXT: ex2.approx.ftz.f32
  // PTX-NEXT: st.global
  // GCN-LABEL: fast_exp2:
  // GCN-NOT: v_ldexp
  // GCN: v_exp_f32
  // GCN-NOT: v_ldexp
  // GCN: s_endpgm
  gpu.func @fast_exp2(%m: memref<f32>) kernel {
    %x = memref.load %m[] : memref<f32>
    %y = math.exp2 %x fastmath<afn> : f32
    memref.store %y, %m[] : memref<f32>
    gpu.return
  }

  // PTX-LABEL: .entry fast_exp(
  // PTX: ld.global
  // PTX-NEXT: mul{{.*}} 0f3FB8AA3B
  // PTX-NEXT: ex2.approx.ftz.f32
  // PTX-NEXT: st.global
  // GCN-LABEL: fast_exp:
  // GCN: 0x3fb8aa3b
  // GCN: v_exp_f32
  // GCN-NOT: v_ldexp
  // GCN: s_endpgm
  gpu.func @fast_exp(%m: memref<f32>) kernel {
    %x = memref.load %m[] : memref<f32>
    %y = math.exp %x fastmath<afn> : f32
    memref.store %y, %m[] : memref<f32>
    gpu.return
  }

  // PTX-LABEL: .entry fast_tanh(
  // PTX: ld.global
  // PTX-NEXT: tanh.approx.f32
  // PTX-NEXT: st.global
  // GCN-LABEL: fast_tanh:
  // GCN: v_exp_f32
  // GCN: s_endpgm
  gpu.func @fast_tanh(%m: memref<f32>) kernel {
    %x = memref.load %m[] : memref<f32>
    %y = math.tanh %x fastmath<afn> : f32
    memref.store %y, %m[] : memref<f32>
    gpu.return
  }

  // Without the flag, subnormal results are kept.
  // PTX-LABEL: .entry exact_exp2(
  // PTX-NOT: ex2.approx.ftz
  // GCN-LABEL: exact_exp2:
  // GCN: v_ldexp
  gpu.func @exact_exp2(%m: memref<f32>) kernel {
    %x = memref.load %m[] : memref<f32>
    %y = math.exp2 %x : f32
    memref.store %y, %m[] : memref<f32>
    gpu.return
  }

  // PTX-LABEL: .entry exact_tanh(
  // PTX-NOT: tanh.approx
  gpu.func @exact_tanh(%m: memref<f32>) kernel {
    %x = memref.load %m[] : memref<f32>
    %y = math.tanh %x : f32
    memref.store %y, %m[] : memref<f32>
    gpu.return
  }
}
