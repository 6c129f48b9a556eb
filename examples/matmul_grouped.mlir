// The products of a mixture of experts, in one launch. Rows from ends[g-1] up to ends[g] of A[M,K]
// are multiplied by B[g], which is [N,K]. A group may be empty, and only the GPU reads %ends. Rows
// past the last end are left as they are.
//
//   lane-run examples/matmul_grouped.mlir --target sm90 --entry matmul_grouped \
//       --arg a.npy --arg b.npy --arg ends.npy --arg 300x200xf16 --out 3=c.npy

!matrix = memref<?x?xf16>
!experts = memref<?x?x?xf16>
!ends = memref<?xi32>
!upper = memref<?x?xf16, strided<[?, 1]>>

!source = !lane.descriptor<?x?xf16>
!tile = !lane.tile<?x?xf16>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<?x?xf32>

module attributes {gpu.container_module} {
gpu.module @kernels {
  // The row and column of a tile. Tiles run down bands of 8 rows, so that those in work at one time
  // share their operands in the cache. This works in 32 bits, since GPUs divide wider numbers in a
  // subroutine.
  func.func private @place(%tile: index, %tiles_down: index, %tiles_across: index) -> (index, index) {
    %c8 = arith.constant 8 : i32
    %t = arith.index_castui %tile : index to i32
    %down = arith.index_castui %tiles_down : index to i32
    %across = arith.index_castui %tiles_across : index to i32
    %per_band = arith.muli %across, %c8 : i32
    %band = arith.divui %t, %per_band : i32
    %inside = arith.remui %t, %per_band : i32
    %top = arith.muli %band, %c8 : i32
    %left = arith.subi %down, %top : i32
    %height = arith.minui %left, %c8 : i32
    %below = arith.remui %inside, %height : i32
    %i = arith.addi %top, %below : i32
    %j = arith.divui %inside, %height : i32
    %row = arith.index_castui %i : i32 to index
    %column = arith.index_castui %j : i32 to index
    return %row, %column : index, index
  }

  // The tiles of all groups form one list, which the workgroups take in turn.
  gpu.func @grouped(%a: !matrix, %b: !experts, %ends: !ends, %c: !matrix) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>, lane.internal} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c256 = arith.constant 256 : index
    %zero = arith.constant 0.0 : f32
    %is_large = lane.target_is feature "multicast"
    %bm = arith.constant 128 : index
    %bn = arith.select %is_large, %c256, %bm : index
    %bk = arith.select %is_large, %c64, %c32 : index
    %memory = lane.workgroup_memory_limit
    %stages = affine.min affine_map<(bytes) -> (4, bytes floordiv 16384)>(%memory)

    %da = lane.descriptor %a tile [%bm, %bk] : !matrix -> !source
    %db = lane.descriptor %b tile [%bn, %bk] : !experts -> !source
    %dc = lane.descriptor %c tile [%bm, %bn] : !matrix -> !source
    %ring = lane.ring %stages of %da, %db : !source, !source

    %groups = memref.dim %ends, %c0 : !ends
    %rows = memref.dim %c, %c0 : !matrix
    %columns = memref.dim %c, %c1 : !matrix
    %depth = memref.dim %a, %c1 : !matrix
    %steps = arith.ceildivui %depth, %bk : index
    %across = arith.ceildivui %columns, %bn : index
    %workgroup = gpu.block_id x
    %grid = gpu.grid_dim x
    scf.for %g = %c0 to %groups step %c1 iter_args(%start = %c0, %first = %workgroup) -> (index, index) {
      // An end that falls, or lies past the last row, reaches no memory outside.
      %word = memref.load %ends[%g] : !ends
      %given = arith.index_cast %word : i32 to index
      %rising = arith.maxsi %given, %start : index
      %end = arith.minsi %rising, %rows : index
      %own = arith.subi %end, %start : index
      %down = arith.ceildivui %own, %bm : index
      %tiles = arith.muli %down, %across : index
      %past = scf.for %t = %first to %tiles step %grid iter_args(%unused = %first) -> index {
        %i, %j = func.call @place(%t, %down, %across) : (index, index, index) -> (index, index)
        %m = affine.apply affine_map<(start, i) -> (start + 128 * i)>(%start, %i)
        %n = arith.muli %j, %bn : index
        // The loads may run on into the next group. Only the store must stop.
        %operands = lane.ring_stream %steps of %ring : !ring {
        ^bb0(%step: index):
          %k = arith.muli %step, %bk : index
          lane.yield %m, %k, %g, %n, %k : index, index, index, index, index
        }
        %empty = lane.acc_splat %zero [%bm, %bn] : !acc
        %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
          %ta, %tb = lane.ring_wait %operands : !ring
          %started = lane.mma %ta, %tb, %so_far : !tile, !tile, !acc
          %more = lane.mma_wait %started pending 1 : !acc
          scf.yield %more : !acc
        }
        %done = lane.mma_wait %sum pending 0 : !acc
        %bottom = arith.addi %m, %bm : index
        %is_whole = arith.cmpi ule, %bottom, %end : index
        scf.if %is_whole {
          lane.acc_store %done, %dc(%m, %n) : !acc, !source
        } else {
          %upper = memref.subview %c[0, 0] [%end, %columns] [1, 1] : !matrix to !upper
          %cut = lane.descriptor %upper tile [%bm, %bn] : !upper -> !source
          lane.acc_store %done, %cut(%m, %n) : !acc, !source
        }
        %next = arith.addi %t, %grid : index
        scf.yield %next : index
      }
      %in_next = arith.subi %past, %tiles : index
      scf.yield %end, %in_next : index, index
    }
    gpu.return
  }
}

func.func @matmul_grouped(%a: !matrix, %b: !experts, %ends: !ends, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %groups = memref.dim %ends, %c0 : !ends
  %experts = memref.dim %b, %c0 : !experts
  %fits = arith.cmpi eq, %groups, %experts : index
  cf.assert %fits, "there must be one end for each expert"
  // A multiprocessor holds one workgroup on the large chips, and else two.
  %is_large = lane.target_is feature "multicast"
  %multiprocessors = lane.multiprocessors
  %twice = arith.addi %multiprocessors, %multiprocessors : index
  %grid = arith.select %is_large, %multiprocessors, %twice : index
  gpu.launch_func @kernels::@grouped blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
      args(%a : !matrix, %b : !experts, %ends : !ends, %c : !matrix)
  return
}
}
