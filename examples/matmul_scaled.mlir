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
!ring = !lane.ring<!tile, !tile, !tile>
!acc = !lane.acc<?x128xf32>
!rows = !lane.acc<?x1xf32>
!one = !lane.acc<1x1xf32>

module attributes {gpu.container_module} {
gpu.module @kernels {
  // The row and column of tile %t. Tiles run down bands of 8 rows, so that those in work at one time
  // share their operands in the cache. Each %peers neighbours lie side by side. This works in 32
  // bits, since GPUs divide wider numbers in a subroutine.
  func.func private @place(%tile: index, %tiles_down: index, %teams_across: index, %peers: index) -> (index, index) {
    %c8 = arith.constant 8 : i32
    %team = arith.divui %tile, %peers : index
    %t = arith.index_castui %team : index to i32
    %down = arith.index_castui %tiles_down : index to i32
    %across = arith.index_castui %teams_across : index to i32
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
    %its = arith.index_castui %j : i32 to index
    %first = arith.muli %its, %peers : index
    %peer = arith.remui %tile, %peers : index
    %column = arith.addi %first, %peer : index
    return %row, %column : index, index
  }

  func.func private @add_block(%sum: !acc, %a: !tile, %b: !tile, %of_a: !rows, %of_b: !one, %bm: index) -> !acc {
    %zero = arith.constant 0.0 : f32
    %empty = lane.acc_splat %zero [%bm] : !acc
    %started = lane.mma %a, %b, %empty : !tile, !tile, !acc
    %block = lane.mma_wait %started pending 0 : !acc
    %more = lane.acc_map %sum, %block, %of_a, %of_b : (!acc, !acc, !rows, !one) -> !acc {
    ^bb0(%so_far: f32, %own: f32, %s: f32, %t: f32, %i: index, %j: index):
      %scale = arith.mulf %s, %t : f32
      %next = math.fma %own, %scale, %so_far : f32
      lane.yield %next : f32
    }
    return %more : !acc
  }

  // A tile has two halves, one above the other, which take turns in the registers for a block's sum.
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
    %peers = arith.select %is_large, %c2, %c1 : index
    %memory = lane.workgroup_memory_limit
    %stages = affine.min affine_map<(bytes)[bm] -> (4, bytes floordiv (256 * bm + 16384))>(%memory)[%bm]

    %da = lane.descriptor %a tile [%bm] peers %peers : !codes -> !source
    %db = lane.descriptor %b tile [%c128] : !codes -> !source
    %ds = lane.descriptor %a_scales tile [%bm] : !turned -> !column
    %dt = lane.descriptor %b_scales : !scales -> !single
    %dc = lane.descriptor %c tile [%bm] : !result -> !target
    %ring = lane.ring %stages of %da, %da, %db : !source, !source, !source

    %steps = memref.dim %b_scales, %c1 : !scales
    %teams = arith.muli %down, %across : index
    %tiles = arith.muli %teams, %peers : index
    %first = gpu.block_id x
    %grid = gpu.grid_dim x
    scf.for %t = %first to %tiles step %grid {
      %i, %j = func.call @place(%t, %down, %across, %peers) : (index, index, index, index) -> (index, index)
      %top = affine.apply affine_map<(i)[bm] -> (2 * bm * i)>(%i)[%bm]
      %bottom = arith.addi %top, %bm : index
      %n = arith.muli %j, %c128 : index
      %operands = lane.ring_stream %steps of %ring : !ring {
      ^bb0(%step: index):
        %k = arith.muli %step, %c128 : index
        lane.yield %top, %k, %bottom, %k, %n, %k : index, index, index, index, index, index
      }
      %empty = lane.acc_splat %zero [%bm] : !acc
      // Scales are loaded a step ahead.
      %s0 = lane.acc_load %ds(%top, %c0) : !column -> !rows
      %s1 = lane.acc_load %ds(%bottom, %c0) : !column -> !rows
      %s2 = lane.acc_load %dt(%j, %c0) : !single -> !one
      %sums:5 = scf.for %step = %c0 to %steps step %c1
          iter_args(%upper = %empty, %lower = %empty, %of_top = %s0, %of_bottom = %s1, %of_b = %s2)
          -> (!acc, !acc, !rows, !rows, !one) {
        %next = arith.addi %step, %c1 : index
        %n0 = lane.acc_load %ds(%top, %next) : !column -> !rows
        %n1 = lane.acc_load %ds(%bottom, %next) : !column -> !rows
        %n2 = lane.acc_load %dt(%j, %next) : !single -> !one
        %t0, %t1, %tb = lane.ring_wait %operands : !ring
        %0 = func.call @add_block(%upper, %t0, %tb, %of_top, %of_b, %bm) : (!acc, !tile, !tile, !rows, !one, index) -> !acc
        %1 = func.call @add_block(%lower, %t1, %tb, %of_bottom, %of_b, %bm) : (!acc, !tile, !tile, !rows, !one, index) -> !acc
        scf.yield %0, %1, %n0, %n1, %n2 : !acc, !acc, !rows, !rows, !one
      }
      lane.acc_store %sums#0, %dc(%top, %n) : !acc, !target
      lane.acc_store %sums#1, %dc(%bottom, %n) : !acc, !target
    }
    gpu.return
  }
}

func.func @matmul_scaled(%a: !codes, %b: !codes, %a_scales: !scales, %b_scales: !scales, %c: !result) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %depth = memref.dim %a, %c1 : !codes
  %blocks = memref.dim %b_scales, %c1 : !scales
  %covered = arith.muli %blocks, %c128 : index
  %fits = arith.cmpi eq, %covered, %depth : index
  cf.assert %fits, "K must be 128 times the columns of B's scales"

  %is_large = lane.target_is feature "multicast"
  %height = arith.select %is_large, %c256, %c128 : index
  %peers = arith.select %is_large, %c2, %c1 : index
  %rows = memref.dim %c, %c0 : !result
  %columns = memref.dim %c, %c1 : !result
  %down = arith.ceildivui %rows, %height : index
  %width = arith.muli %peers, %c128 : index
  %across = arith.ceildivui %columns, %width : index
  // On the large chips, a workgroup stays for many tiles.
  %teams = arith.muli %down, %across : index
  %multiprocessors = lane.multiprocessors
  %resident = affine.min affine_map<(teams, all) -> (teams * 2, all ceildiv 2 * 2)>(%teams, %multiprocessors)
  %grid = arith.select %is_large, %resident, %teams : index
  %turned = memref.transpose %a_scales (k, m) -> (m, k) : !scales to !turned
  gpu.launch_func @kernels::@scaled blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
      args(%a : !codes, %b : !codes, %turned : !turned, %b_scales : !scales, %c : !result,
           %down : index, %across : index)
  return
}
}
