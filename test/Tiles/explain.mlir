// `explain` tells how each ring is loaded, where each operand is, and what a change of layout takes.

// RUN: lane-opt %s --lane-lower="target=sm90 explain" -o /dev/null 2>&1 | FileCheck %s
// RUN: lane-opt %s --lane-settle=target=sm90 --lane-assign-layouts | FileCheck %s --check-prefix=IR

!source = !lane.descriptor<128x128xi8>
!tile = !lane.tile<128x128xi8>
!acc = !lane.acc<128x128xi32>
!bytes = !lane.acc<128x128xi8>

gpu.module @m {
  gpu.func @k(%m: memref<128x128xi8>, %out: memref<128x128xi32>) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i32
    %source = lane.descriptor %m : memref<128x128xi8> -> !source
    %target = lane.descriptor %out : memref<128x128xi32> -> !lane.descriptor<128x128xi32>
    // CHECK-DAG: explain.mlir:[[@LINE+2]]:13: remark: lane.ring on sm90 (wave 32): TMA
    // CHECK-DAG: explain.mlir:[[@LINE+1]]:13: remark: {{.*}}4 more subgroup(s) load it, with {{[0-9]+}} registers a thread against the workers' {{[0-9]+}}
    %ring = lane.ring %c1 of %source : !source
    %stream = lane.ring_stream %c1 of %ring : !lane.ring<!tile> {
    ^bb0(%i: index):
      lane.yield %c0, %c0 : index, index
    }
    %tile = lane.ring_wait %stream : !lane.ring<!tile>
    %empty = lane.acc_splat %zero : !acc
    // CHECK-DAG: explain.mlir:[[@LINE+1]]:14: remark: {{.*}}wgmma, on {{.*}} subgroups; A is K-major in workgroup memory
    %first = lane.mma %tile, %tile, %empty : !tile, !tile, !acc
    %wide = lane.mma_wait %first pending 0 : !acc
    %narrow = lane.acc_map %wide : (!acc) -> !bytes {
    ^bb0(%x: i32, %i: index, %j: index):
      %y = arith.trunci %x : i32 to i8
      lane.yield %y : i8
    }
    // A lane has two neighbours of a sum, but four of an operand of bytes.
    // CHECK-DAG: explain.mlir:[[@LINE+2]]:10: remark: {{.*}}to change an operand from {{.*}} x [register(2, 1), lane(4, 1){{.*}} to {{.*}} x [register(4, 1), lane(4, 1){{.*}}, moves within each subgroup, for {{[0-9]+}} issue slots against {{[0-9]+}} through workgroup memory
    // IR: lane_tile.convert {{.*}} x [register(4, 1), lane(4, 1)
    %a = lane.acc_to_tile %narrow : !bytes -> !tile
    // CHECK-DAG: explain.mlir:[[@LINE+1]]:15: remark: {{.*}}A is in registers, and B K-major in workgroup memory
    %second = lane.mma %a, %tile, %empty : !tile, !tile, !acc
    %sum = lane.mma_wait %second pending 0 : !acc
    lane.acc_store %sum, %target(%c0, %c0) : !acc, !lane.descriptor<128x128xi32>
    gpu.return
  }
}
