// RUN: split-file %s %t

// RUN: not lane-opt %t/plain.mlir --lane-lower 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: plain.mlir:2:3: error: no target; give the option target=gfx942

// RUN: not lane-opt %t/plain.mlir --lane-lower=target=gxf942 2>&1 | FileCheck %s --check-prefix=NEAREST
// RUN: not lane-compile %t/plain.mlir --target gxf942 2>&1 | FileCheck %s --check-prefix=NEAREST
// NEAREST: error: unknown target '{{.*}}'; did you mean 'gfx942'?

// RUN: not lane-opt %t/plain.mlir --lane-lower="target=gfx942 wave=32" 2>&1 | FileCheck %s --check-prefix=WAVE
// WAVE: error: {{.*}}gfx942{{.*}}32{{.*}}64

// RUN: lane-opt %t/plain.mlir --lane-lower=target=gfx1399 2>&1 | FileCheck %s --check-prefix=UNKNOWN --implicit-check-not=warning
// UNKNOWN: warning: unknown chip gfx1399{{.*}}; using only what every AMD chip has
// RUN: lane-opt %t/plain.mlir --lane-lower=target=sm_130 2>&1 | FileCheck %s --check-prefix=NEW-SM --implicit-check-not=warning
// NEW-SM: warning: unknown chip sm130{{.*}}; using only what sm80 has

// RUN: lane-opt %t/plain.mlir --lane-lower="target=gfx1100 wave=64" | FileCheck %s --check-prefix=WAVE64
// WAVE64: #rocdl.target<{{.*}}chip = "gfx1100", features = "+wavefrontsize64">

// RUN: not lane-compile %t/plain.mlir --target sm107 2>&1 | FileCheck %s --check-prefix=SM107
// SM107: error: {{.*}}LLVM {{.*}} does not know sm_107

//--- plain.mlir
gpu.module @m {
  gpu.func @k(%v: f32, %out: memref<f32>) kernel {
    %r = lane.reduce add %v : f32
    memref.store %r, %out[] : memref<f32>
    gpu.return
  }
  func.func @f(%v: f32) -> f32 {
    %r = lane.reduce add %v : f32
    return %r : f32
  }
}

//--- nearest.mlir
// RUN: lane-opt %t/nearest.mlir --lane-lower | FileCheck %s --check-prefix=EACH
// RUN: not lane-opt %t/nearest.mlir --lane-lower=target=sm80 2>&1 | FileCheck %s --check-prefix=DISAGREE
// DISAGREE: error: targets disagree: 'lane.target' says 'sm90', but the target option says 'sm80'
module attributes {lane.target = #lane.target<"sm90">} {
  // EACH-LABEL: @outer
  // EACH: nvvm.shfl
  func.func @outer(%v: f32) -> f32 {
    %r = lane.permute %v [1, 0] : f32
    return %r : f32
  }
  // EACH-LABEL: @own
  // EACH: rocdl.update.dpp
  func.func @own(%v: f32) -> f32 attributes {lane.target = #lane.target<"gfx942">} {
    %r = lane.permute %v [1, 0] : f32
    return %r : f32
  }
}

//--- attached.mlir
// RUN: lane-opt %t/attached.mlir --lane-lower | FileCheck %s --check-prefix=ATTACHED
// RUN: not lane-opt %t/attached.mlir --lane-lower=wave=64 2>&1 | FileCheck %s --check-prefix=WAVES
// WAVES: error: wave sizes disagree: the attached #rocdl.target says 32, but the target option says 64
// ATTACHED: features = "+wavefrontsize32"
// ATTACHED: rocdl.permlanex16
gpu.module @m [#rocdl.target<chip = "gfx1100", flags = {no_wave64}>] {
  func.func @f(%v: f32) -> f32 {
    %r = lane.reduce add %v : f32
    return %r : f32
  }
}
