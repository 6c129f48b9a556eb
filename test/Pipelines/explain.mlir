// RUN: lane-opt %s --lane-lower="target=gfx942 explain" -o /dev/null 2>&1 | FileCheck %s
// RUN: lane-compile %s --target gfx942 --explain=%t.svg -o /dev/null 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=SVG --input-file=%t.svg
// RUN: lane-compile %s --target gfx1030 --wave 64 -o /dev/null 2>&1 | FileCheck %s --check-prefix=SLOW

// SVG: <svg
// SVG: row_half_mirror
// SVG: </svg>
gpu.module @m {
  gpu.func @k(%m: memref<64xf32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xf32>
    // CHECK: explain.mlir:[[@LINE+1]]:10: remark: {{.*}} on gfx942{{.*}}: v_mov_b32_dpp row_half_mirror; cost {{[0-9]+}} issue slots, against {{[0-9]+}} by plain gather
    %a = lane.permute %v [7, 6, 5, 4, 3, 2, 1, 0] : f32
    %b = arith.mulf %a, %a : f32
    // CHECK: explain.mlir:[[@LINE+2]]:10: remark: {{.*}}ds_bpermute_b32
    // SLOW: explain.mlir:[[@LINE+1]]:10: remark: a gather cannot cross the halves of the wave
    %c = lane.permute %b affine_map<(i) -> (i * 5 mod 64)> : f32
    memref.store %c, %m[%t] : memref<64xf32>
    gpu.return
  }
}
