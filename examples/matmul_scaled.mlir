// C[M,N] = A[M,K] * B[N,K] in 8-bit floats. A has a scale for each 128 of a row, and B one for each
// 128 by 128. The scales are [K/128, M] and [ceil(N/128), K/128].
//
//   lane-run examples/matmul_scaled.mlir --target sm90 --entry matmul_scaled --arg a.npy --arg b.npy \
//       --arg a_scales.npy --arg b_scales.npy --arg 300x200xf16 --out 4=c.npy
//
// Each block's sum starts from zero, and is then scaled and added in f32. That also bounds the error
// of the matrix units that keep only 14 bits of a sum.

!codes = memref<?x?xf8E4M3FN>
!scales = memref<?x?xf32>
!turned = memref<?x?xf32, strided<[1, ?]>>
!result = memref<?x?xf16>

!source = !lane.descriptor<?x128xf8E4M3FN>
!column = !lane.descriptor<?x1xf32>
!single = !lane.descriptor<1x1xf32>
!target = !lane.descriptor<?x128xf16>
!tile = !lane.tile<?x128xf8E4M3FN>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<?x128xf32>
!rows = !lane.acc<?x1xf32>
!one = !lane.acc<1x1xf32>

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

  func.func private @combine(%of_a: !rows, %of_b: !one) -> !rows {
    %both = lane.acc_map %of_a, %of_b : (!rows, !one) -> !rows {
    ^bb0(%s: f32, %t: f32, %i: index, %j: index):
      %scale = arith.mulf %s, %t : f32
      lane.yield %scale : f32
    }
    return %both : !rows
  }

  func.func private @add_block(%sum: !acc, %block: !acc, %scales: !rows) -> !acc {
    %more = lane.acc_map %sum, %block, %scales : (!acc, !acc, !rows) -> !acc {
    ^bb0(%so_far: f32, %own: f32, %scale: f32, %i: index, %j: index):
      %next = math.fma %own, %scale, %so_far : f32
      lane.yield %next : f32
    }
    return %more : !acc
  }

  // A step starts two blocks of K, so that the matrix unit has work while the first is scaled. After
  // an odd number of blocks, the last load gives zeros.
  gpu.func @scaled(%a: !codes, %b: !codes, %a_scales: !turned, %b_scales: !scales, %c: !result,
                   %down: index, %across: index) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>, lane.internal} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0.0 : f32
    %is_large = lane.target_is feature "multicast"
    %bm = arith.select %is_large, %c128, %c64 : index
    %memory = lane.workgroup_memory_limit
    %stages = affine.min affine_map<(bytes)[bm] -> (6, (bytes - 8192) floordiv (128 * bm + 16384))>(%memory)[%bm]
    %da = lane.descriptor %a tile [%bm] : !codes -> !source
    %db = lane.descriptor %b tile [%c128] : !codes -> !source
    %ds = lane.descriptor %a_scales tile [%bm] : !turned -> !column
    %dt = lane.descriptor %b_scales : !scales -> !single
    %dc = lane.descriptor %c tile [%bm] : !result -> !target
    %ring = lane.ring %stages of %da, %db : !source, !source

    %given = memref.dim %b_scales, %c1 : !scales
    %blocks = affine.apply affine_map<(given) -> (given ceildiv 2 * 2)>(%given)
    %tiles = arith.muli %down, %across : index
    %first = gpu.block_id x
    %grid = gpu.grid_dim x
    scf.for %t = %first to %tiles step %grid {
      %i, %j = func.call @place(%t, %down, %across) : (index, index, index) -> (index, index)
      %m = arith.muli %i, %bm : index
      %n = arith.muli %j, %c128 : index
      %operands = lane.ring_stream %blocks of %ring : !ring {
      ^bb0(%block: index):
        %k = arith.muli %block, %c128 : index
        lane.yield %m, %k, %n, %k : index, index, index, index
      }
      %empty = lane.acc_splat %zero [%bm] : !acc
      // Scales are loaded a step ahead, while the multiplies run.
      %s0 = lane.acc_load %ds(%m, %c0) : !column -> !rows
      %t0 = lane.acc_load %dt(%j, %c0) : !single -> !one
      %s1 = lane.acc_load %ds(%m, %c1) : !column -> !rows
      %t1 = lane.acc_load %dt(%j, %c1) : !single -> !one
      %sums:5 = scf.for %block = %c0 to %given step %c2
          iter_args(%sum = %empty, %p_a = %s0, %p_b = %t0, %q_a = %s1, %q_b = %t1) -> (!acc, !rows, !one, !rows, !one) {
        %p, %q = lane.in_turn -> !acc, !acc {
          %ta, %tb = lane.ring_wait %operands : !ring
          %0 = lane.mma %ta, %tb, %empty : !tile, !tile, !acc
          %ua, %ub = lane.ring_wait %operands : !ring
          %1 = lane.mma %ua, %ub, %empty : !tile, !tile, !acc
          lane.yield %0, %1 : !acc, !acc
        }
        %of_p = func.call @combine(%p_a, %p_b) : (!rows, !one) -> !rows
        %of_q = func.call @combine(%q_a, %q_b) : (!rows, !one) -> !rows
        %third = arith.addi %block, %c2 : index
        %fourth = arith.addi %third, %c1 : index
        %s2 = lane.acc_load %ds(%m, %third) : !column -> !rows
        %t2 = lane.acc_load %dt(%j, %third) : !single -> !one
        %s3 = lane.acc_load %ds(%m, %fourth) : !column -> !rows
        %t3 = lane.acc_load %dt(%j, %fourth) : !single -> !one
        %p_done = lane.mma_wait %p pending 1 : !acc
        %half = func.call @add_block(%sum, %p_done, %of_p) : (!acc, !acc, !rows) -> !acc
        %q_done = lane.mma_wait %q pending 0 : !acc
        %more = func.call @add_block(%half, %q_done, %of_q) : (!acc, !acc, !rows) -> !acc
        scf.yield %more, %s2, %t2, %s3, %t3 : !acc, !rows, !one, !rows, !one
      }
      lane.acc_store %sums#0, %dc(%m, %n) : !acc, !target
    }
    gpu.return
  }
}

func.func @matmul_scaled(%a: !codes, %b: !codes, %a_scales: !scales, %b_scales: !scales, %c: !result) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %depth = memref.dim %a, %c1 : !codes
  %blocks = memref.dim %b_scales, %c1 : !scales
  %covered = arith.muli %blocks, %c128 : index
  %fits = arith.cmpi eq, %covered, %depth : index
  cf.assert %fits, "K must be 128 times the columns of B's scales"

  %is_large = lane.target_is feature "multicast"
  %bm = arith.select %is_large, %c128, %c64 : index
  %rows = memref.dim %c, %c0 : !result
  %columns = memref.dim %c, %c1 : !result
  %down = arith.ceildivui %rows, %bm : index
  %across = arith.ceildivui %columns, %c128 : index
  // On the large chips, a workgroup stays for many tiles.
  %tiles = arith.muli %down, %across : index
  %multiprocessors = lane.multiprocessors
  %resident = arith.minui %tiles, %multiprocessors : index
  %grid = arith.select %is_large, %resident, %tiles : index
  %turned = memref.transpose %a_scales (k, m) -> (m, k) : !scales to !turned
  gpu.launch_func @kernels::@scaled blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
      args(%a : !codes, %b : !codes, %turned : !turned, %b_scales : !scales, %c : !result,
           %down : index, %across : index)
  return
}
}
