// A DPP move folds into a 32-bit user, and never into a 64-bit one, which the chips forbid.
// RUN: lane-compile %s --target gfx908 | FileCheck %s
// RUN: lane-compile %s --target gfx942 | FileCheck %s
// RUN: lane-compile %s --target gfx1100 | FileCheck %s
// RUN: lane-compile %s --target gfx1201 | FileCheck %s
// RUN: lane-compile %s --target gfx1250 | FileCheck %s

gpu.module @m {
  // CHECK-LABEL: {{^}}extended_move:
  // CHECK: v_mov_b32_dpp
  // CHECK: v_cvt_f64_f32_e32
  gpu.func @extended_move(%in: memref<64xf32>, %out: memref<64xf64>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %in[%t] : memref<64xf32>
    %moved = lane.permute %v [1, 0] : f32
    %wide = arith.extf %moved : f32 to f64
    memref.store %wide, %out[%t] : memref<64xf64>
    gpu.return
  }

  // CHECK-LABEL: {{^}}extended_sum:
  // CHECK-COUNT-2: v_add_f32_dpp
  // CHECK: v_cvt_f64_f32_e32
  gpu.func @extended_sum(%in: memref<64xf32>, %out: memref<64xf64>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %in[%t] : memref<64xf32>
    %sum = lane.reduce add %v cluster(size = 4) : f32
    %wide = arith.extf %sum : f32 to f64
    memref.store %wide, %out[%t] : memref<64xf64>
    gpu.return
  }
}
