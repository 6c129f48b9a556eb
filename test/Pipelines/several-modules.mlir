// One lane-lower serves modules for different chips, whether it runs on all or on each.

// RUN: mlir-opt %s --load-dialect-plugin=%plugin --pass-pipeline='builtin.module(lane-lower)' | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --pass-pipeline='builtin.module(gpu.module(lane-lower))' | FileCheck %s

// Lane ops survive upstream's passes, and bytecode, on the way there.
// RUN: lane-opt %s --inline --canonicalize --cse --emit-bytecode | lane-opt --lane-lower | FileCheck %s

// RUN: lane-opt %s --inline --lane-compile=format=assembly | FileCheck %s --check-prefix=ASM
// ASM: gpu.binary @nvidia {{.*}}redux.sync.add
// ASM: gpu.binary @amd {{.*}}v_add_nc_u32_dpp

// CHECK: gpu.module @nvidia [#nvvm.target<chip = "sm_90">]
// CHECK: nvvm.redux.sync add
gpu.module @nvidia [#nvvm.target<chip = "sm_90">] {
  func.func private @sum(%v: i32) -> i32 {
    %r = lane.reduce add %v : i32
    return %r : i32
  }
  gpu.func @k(%v: i32, %out: memref<i32>) kernel {
    %r = func.call @sum(%v) : (i32) -> i32
    memref.store %r, %out[] : memref<i32>
    gpu.return
  }
}

// CHECK: gpu.module @amd [#rocdl.target<{{.*}}chip = "gfx1100", features = "+wavefrontsize64">]
// CHECK: rocdl.update.dpp
gpu.module @amd attributes {lane.target = #lane.target<"gfx1100", wave = 64>} {
  gpu.func @k(%v: i32, %out: memref<i32>) kernel {
    %r = lane.reduce add %v : i32
    memref.store %r, %out[] : memref<i32>
    gpu.return
  }
}
