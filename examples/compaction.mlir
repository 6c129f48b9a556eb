// Stream compaction: copies the positive values to the front of %kept, and adds
// their number to %count. Each subgroup's values keep their order.
//
//   lane-run examples/compaction.mlir --target gfx942 --entry compact \
//       --arg x.npy --arg 1000xf32 --arg 1xi32

func.func @compact(%x: memref<?xf32>, %kept: memref<?xf32>, %count: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %size = memref.dim %x, %c0 : memref<?xf32>
  %blocks = arith.ceildivui %size, %c256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %zero = arith.constant 0.0 : f32
    %none = arith.constant 0 : i32
    %at = gpu.global_id x
    %inside = arith.cmpi ult, %at, %size : index
    %read = arith.select %inside, %at, %c0 : index
    %v = memref.load %x[%read] : memref<?xf32>
    %positive = arith.cmpf ogt, %v, %zero : f32
    %keep = arith.andi %inside, %positive : i1

    // A sum of flags is one ballot and a count of its bits.
    %flag = arith.extui %keep : i1 to i32
    %rank, %total = lane.scan add %flag exclusive total : i32

    // One atomic reserves room for the whole subgroup.
    %lane = gpu.lane_id
    %leads = arith.cmpi eq, %lane, %c0 : index
    %reserved = scf.if %leads -> i32 {
      %old = memref.atomic_rmw addi %total, %count[%c0] : (i32, memref<1xi32>) -> i32
      scf.yield %old : i32
    } else {
      scf.yield %none : i32
    }
    %start, %ok = lane.shuffle idx %reserved, %none : i32
    scf.if %keep {
      %place = arith.addi %start, %rank : i32
      %index = arith.index_cast %place : i32 to index
      memref.store %v, %kept[%index] : memref<?xf32>
    }
    gpu.terminator
  }
  return
}
