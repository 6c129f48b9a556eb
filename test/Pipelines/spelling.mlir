// A near miss of an attribute still opens, but is not lowered.
// RUN: grep -v expected- %s | lane-opt -o /dev/null
// RUN: lane-opt %s --lane-lower=target=sm90 --verify-diagnostics -o /dev/null
// RUN: not lane-compile %s --target gfx942 2>&1 | FileCheck %s

!tile = !lane.tile<64x64xf16>
!acc = !lane.acc<64x64xf32>
#T = #lane.mat_transpose_mode<TRANSPOSE>

// expected-error @+1 {{'gpu.module' has no attribute 'lane.traget'; did you mean 'lane.target'?}}
gpu.module @m attributes {lane.traget = #lane.target<"sm90">} {
  func.func private @tiles(%m: memref<64x64xf16>, %t: !tile, %acc: !acc) {
    // CHECK: :[[@LINE+2]]:10: error: 'lane.mma' has no attribute 'transposeB'; did you mean 'transpose_b'?
    // expected-error @+1 {{did you mean 'transpose_b'?}}
    %0 = lane.mma %t, %t, %acc {transpose_a = #T, transposeB = #T} : !tile, !tile, !acc
    // expected-error @+1 {{did you mean 'transpose_a'?}}
    %1 = lane.mma %t, %t, %acc {lane.transposed_a = #T} : !tile, !tile, !acc
    // expected-error @+1 {{did you mean 'tf32'?}}
    %2 = lane.mma %t, %t, %acc {ft32} : !tile, !tile, !acc
    // expected-error @+1 {{did you mean 'lane.peer_stride'?}}
    %3 = lane.descriptor %m {peer_stride = 2} : memref<64x64xf16> -> !lane.descriptor<64x64xf16>
    // expected-error @+1 {{did you mean 'oob'?}}
    %4 = lane.descriptor %m {obb = #lane.oob<nan>} : memref<64x64xf16> -> !lane.descriptor<64x64xf16>
    return
  }

  // expected-error @+1 {{did you mean 'lane.internal'?}}
  gpu.func @k(%v: i32) kernel attributes {lane_internal} {
    // expected-error @+1 {{did you mean 'row_mask'?}}
    %0 = lane.dpp row_shl(1) %v {rowMask = 3 : i32} : i32
    // expected-error @+1 {{did you mean 'is_unsigned'?}}
    %1 = lane.sort %v {unsigned} : i32
    // expected-error @+1 {{did you mean 'partial'?}}
    %2 = lane.reduce add %v {parital} : i32

    // These are the user's own.
    %3:2 = lane.shuffle xor %v, %v {node = 1, id = 2, my.partial, lane.note, tag = "a"} : i32
    %4 = lane.top_k 2 %v {n = 1, name = "best"} : i32
    %5 = arith.addi %v, %v {parital, internal, target, schedule} : i32
    gpu.return
  }
}
