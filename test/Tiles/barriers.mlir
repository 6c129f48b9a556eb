// lane-plan-memory reuses scratch, and puts in the barriers and fences that this needs.

// DEFINE: %{steps} = --lane-assign-layouts --lane-split-roles --lane-plan-memory
// RUN: lane-opt %s --lane-settle=target=sm90 %{steps} | FileCheck %s --check-prefixes=CHECK,ASYNC
// RUN: lane-opt %s --lane-settle=target=gfx942 %{steps} | FileCheck %s --implicit-check-not=lane_tile.fence

!source = !lane.descriptor<64x64xf32>
!tile = !lane.tile<64x64xf16>
!acc = !lane.acc<64x64xf32>

gpu.module @m {
  // CHECK: gpu.func {{.*}}lane_tile.bytes = 8192 :
  gpu.func @k(%out: memref<64x64xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %target = lane.descriptor %out : memref<64x64xf32> -> !source
    %x = lane.acc_load %target(%c0, %c0) : !source -> !acc
    %a = lane.acc_to_tile %x : !acc -> !tile
    // CHECK-NOT: lane_tile.barrier
    // CHECK: lane.acc_to_tile {{.*}}lane_tile.offset = 0 :
    // ASYNC-NEXT: lane_tile.fence
    // CHECK-NEXT: lane_tile.barrier
    // CHECK: lane.mma_wait
    %first = lane.mma %a, %a, %x : !tile, !tile, !acc
    %y = lane.mma_wait %first pending 0 : !acc
    // CHECK: lane_tile.barrier
    // CHECK-NEXT: lane.acc_to_tile {{.*}}lane_tile.offset = 0 :
    // ASYNC-NEXT: lane_tile.fence
    // CHECK-NEXT: lane_tile.barrier
    %b = lane.acc_to_tile %y : !acc -> !tile
    %second = lane.mma %a, %b, %y : !tile, !tile, !acc
    %z = lane.mma_wait %second pending 0 : !acc
    lane.acc_store %z, %target(%c0, %c0) : !acc, !source
    gpu.return
  }
}
