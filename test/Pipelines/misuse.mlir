// Code that would abort LLVM's back end gets a located error first.

// RUN: lane-opt %s --lane-compile=format=assembly --split-input-file --verify-diagnostics -o /dev/null

gpu.module @rdna [#rocdl.target<chip = "gfx1030", features = "+wavefrontsize64">] {
  func.func @f(%v: i32, %byte: i8, %p: i1) -> (i32, i32, i32, i32, i8, i32, i32, i32, i32) {
    // expected-error @+1 {{the DPP control 0x130 needs the feature 'dpp_wave', which gfx1030 lacks}}
    %0 = rocdl.update.dpp %v, %v with 304, 15, 15, false : i32
    // expected-error @+1 {{the DPP control 0x100 is reserved}}
    %1 = rocdl.update.dpp %v, %v with 256, 15, 15, false : i32
    // expected-error @+1 {{the DPP control 0x131 is reserved}}
    %2 = rocdl.update.dpp %v, %v with 305, 15, 15, false : i32
    // expected-error @+1 {{the DPP control 0x142 needs the feature 'dpp_wave'}}
    %3 = amdgpu.dpp %v %v row_bcast_15 : i32
    // expected-error @+1 {{DPP cannot move 'i8'; widen it to 16 bits, or use lane.dpp}}
    %4 = rocdl.update.dpp %byte, %byte with 1, 15, 15, false : i8
    // expected-error @+1 {{amdgcn.permlane64 needs the feature 'permlane64'}}
    %5 = llvm.call_intrinsic "llvm.amdgcn.permlane64"(%v) : (i32) -> i32
    // expected-error @+1 {{a ballot of 32 bits cannot hold the wave of gfx1030 (wave 64)}}
    %6 = rocdl.ballot %p : i32
    // expected-error @+1 {{amdgcn.wave.shuffle in wave 64 needs the feature 'permlane64'}}
    %7 = llvm.call_intrinsic "llvm.amdgcn.wave.shuffle"(%v, %v) : (i32, i32) -> i32
    // expected-error @+1 {{amdgcn.permlane16.swap needs the feature 'permlane16_swap'}}
    %8 = amdgpu.permlane_swap %v 16 : i32
    return %0, %1, %2, %3, %4, %5, %6, %7, %8 : i32, i32, i32, i32, i8, i32, i32, i32, i32
  }
}

// -----

gpu.module @cdna [#rocdl.target<chip = "gfx942">] {
  llvm.func @llvm.amdgcn.ds.bpermute.fi.b32(i32, i32) -> i32
  func.func @f(%v: i32) -> (i32, i32, i32, i32) {
    %selectors = arith.constant 0 : i32
    // expected-error @+1 {{amdgcn.mov.dpp8 needs the feature 'dpp8', which gfx942 lacks}}
    %0 = llvm.call_intrinsic "llvm.amdgcn.mov.dpp8"(%v, %selectors) : (i32, i32) -> i32
    // expected-error @+1 {{amdgcn.permlanex16 needs the feature 'permlane16'}}
    %1 = rocdl.permlanex16 %v, %v, %v, %v, false, false : i32, i32
    // expected-error @+1 {{amdgcn.ds.bpermute.fi.b32 needs the feature}}
    %2 = llvm.call @llvm.amdgcn.ds.bpermute.fi.b32(%v, %v) : (i32, i32) -> i32
    // expected-error @+1 {{is another vendor's, but the target is gfx942}}
    %3 = nvvm.read.ptx.sreg.laneid : i32
    return %0, %1, %2, %3 : i32, i32, i32, i32
  }
}

// -----

gpu.module @nvidia [#nvvm.target<chip = "sm_90">] {
  // expected-error @+1 {{PTX cannot spell the name 'a.b'}}
  gpu.func @a.b(%v: f32, %mask: i32, %out: memref<f32>) kernel {
    // expected-error @+1 {{needs the feature 'redux_f32', which sm90 lacks}}
    %0 = nvvm.redux.sync fmax %v, %mask : f32 -> f32
    memref.store %0, %out[] : memref<f32>
    gpu.return
  }
  func.func private @any.name() {
    return
  }
}

// -----

// LLVM would leave this kernel out, and say nothing.
gpu.module @narrow [#rocdl.target<chip = "gfx942", features = "+wavefrontsize32">] {
  // expected-error-re @+1 {{gfx942{{.*}}32}}
  gpu.func @k() kernel {
    gpu.return
  }
}

// -----

gpu.module @wide [#rocdl.target<chip = "gfx1250", features = "+wavefrontsize64">] {
  // expected-error-re @+1 {{gfx1250{{.*}}64}}
  gpu.func @k() kernel {
    gpu.return
  }
}
