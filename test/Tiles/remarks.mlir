// What a chip cannot do takes a slower path, which announces itself.

// RUN: lane-opt %s --lane-lower=target=sm90 --verify-diagnostics -o /dev/null
// RUN: lane-opt %s --lane-lower=target=gfx942 2>&1 | FileCheck %s
// CHECK: remark: swizzle_64b is ignored on gfx942
// CHECK: remark: l2promo_128b is ignored on gfx942

!source = !lane.descriptor<64x64xi8>
!tile = !lane.tile<64x64xi8>
!acc = !lane.acc<64x64xi32>
!columns = memref<64x64xi8, strided<[1, 64]>>

gpu.module @m {
  gpu.func @n_major_bytes(%a: memref<64x64xi8>, %b: !columns) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i32
    %da = lane.descriptor %a : memref<64x64xi8> -> !source
    // expected-remark @+1 {{this MN-major operand of 'i8' is read one element at a time on sm90}}
    %db = lane.descriptor %b : !columns -> !source
    %ring = lane.ring %c1 of %da, %db : !source, !source
    %ta, %tb = lane.ring_wait %ring : !lane.ring<!tile, !tile>
    %empty = lane.acc_splat %zero : !acc
    // expected-remark @+1 {{wgmma takes i8 only K-major, but operand B is N-major}}
    %sum = lane.mma %ta, %tb, %empty : !tile, !tile, !acc
    gpu.return
  }

  gpu.func @hints(%a: memref<64x64xi8>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c1 = arith.constant 1 : index
    // expected-remark @+1 {{l2promo_128b is ignored on sm90}}
    %d = lane.descriptor %a {swizzle = #lane.swizzle<swizzle_64b>, l2promo = #lane.l2promo<l2promo_128b>}
        : memref<64x64xi8> -> !source
    %ring = lane.ring %c1 of %d : !source
    gpu.return
  }

  gpu.func @odd_stride(%a: memref<64x67xi8>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %d = lane.descriptor %a : memref<64x67xi8> -> !source
    %ring = lane.ring %c1 of %d : !source
    // expected-remark @+1 {{a fast copy needs its first element and its strides to be multiples of 16 bytes}}
    lane.ring_load %ring (%c0, %c0) : !lane.ring<!tile>
    gpu.return
  }
}
