// On these, upstream's conversion would crash, or LLVM would find no instruction.
// RUN: lane-opt %s --lane-compile=format=assembly --split-input-file --verify-diagnostics -o /dev/null

gpu.module @fnuz [#rocdl.target<chip = "gfx942">] {
  func.func @f(%x: f32) -> vector<4xf8E4M3FN> {
    // expected-error @+1 {{needs conversions of this 8-bit float, which gfx942 lacks}}
    %r = amdgpu.packed_trunc_2xfp8 %x, %x into undef[word 0] : f32 to vector<4xf8E4M3FN>
    return %r : vector<4xf8E4M3FN>
  }
}

// -----

gpu.module @turing [#nvvm.target<chip = "sm_75">] {
  func.func @f(%a: vector<4x2xf16>, %b: vector<2x2xf16>) -> vector<2x2xf16> {
    // expected-error @+1 {{needs this form of mma.sync, which sm75 lacks}}
    %r = nvgpu.mma.sync(%a, %b, %b) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
    return %r : vector<2x2xf16>
  }
}

// -----

// This one becomes a loop.
gpu.module @vega [#rocdl.target<chip = "gfx900">] {
  gpu.func @k(%x: f32, %at: i32, %sums: memref<4xf32>) kernel {
    amdgpu.raw_buffer_atomic_fadd %x -> %sums[%at] : f32 -> memref<4xf32>, i32
    gpu.return
  }
}
