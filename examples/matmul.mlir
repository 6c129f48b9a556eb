// C[M,N] = A[M,K] * B[N,K], for operands of either major, on every chip.
//
//   lane-run examples/matmul.mlir --target sm90 --entry matmul_row_col \
//       --arg a.npy --arg b.npy --arg 300x200xf32 --out 2=c.npy

!in = f16
!sum = f32
!out = f32
!row = memref<?x?x!in, strided<[?, 1]>>
!col = memref<?x?x!in, strided<[1, ?]>>
!any = memref<?x?x!in, strided<[?, ?]>>
!result = memref<?x?x!out, strided<[?, 1]>>

// Sizes and layouts are left open, and settled for each kernel and chip.
!source = !lane.descriptor<?x?x!in>
!target = !lane.descriptor<?x?x!out>
!tile = !lane.tile<?x?x!in>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<?x?x!sum>

// The row and column of tile %t. Tiles run down bands of 8 rows of tiles, so that
// those in work at one time share their operands in the cache. It works in 32 bits,
// since GPUs divide wider numbers in a subroutine.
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

func.func private @matmul(%a: !any, %b: !any, %c: !result) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : !sum

  %is_large_chip = lane.target_is feature "multicast"
  %memory = lane.workgroup_memory_limit
  %bm = arith.constant 128 : index
  %bn = arith.select %is_large_chip, %c256, %bm : index
  %enough = arith.constant 163840 : index
  %roomy = arith.cmpi uge, %memory, %enough : index
  %bk = arith.select %roomy, %c64, %c32 : index
  %lines = arith.addi %bm, %bn : index
  %elements = arith.muli %lines, %bk : index
  %stage_bytes = arith.muli %elements, %c2 : index
  %fitting = arith.divui %memory, %stage_bytes : index
  %mma_sync = lane.target_is family "nvidia"
  %most_stages = arith.select %mma_sync, %c3, %c4 : index
  %stages = arith.minui %fitting, %most_stages : index
  %peers = arith.select %is_large_chip, %c2, %c1 : index

  // Neighbouring workgroups take tiles one below the other, and so the same part of B.
  %da = lane.descriptor %a tile [%bm, %bk] : !any -> !source
  %db = lane.descriptor %b tile [%bn, %bk] peers %peers : !any -> !source
  %dc = lane.descriptor %c tile [%bm, %bn] : !result -> !target
  %ring = lane.ring %stages of %da, %db : !source, !source

  %rows = memref.dim %c, %c0 : !result
  %columns = memref.dim %c, %c1 : !result
  %depth = memref.dim %a, %c1 : !any
  %together = arith.muli %bm, %peers : index
  %teams = arith.ceildivui %rows, %together : index
  %down = arith.muli %teams, %peers : index
  %across = arith.ceildivui %columns, %bn : index
  %tiles = arith.muli %down, %across : index
  %steps = arith.ceildivui %depth, %bk : index

  // On the large chips a workgroup stays for many tiles. Elsewhere there is one for each tile.
  %first = gpu.block_id x
  %grid = gpu.grid_dim x
  %persists = lane.target_is feature "multicast"
  %second = arith.addi %first, %c1 : index
  %end = arith.select %persists, %tiles, %second : index
  %stride = arith.select %persists, %grid, %c1 : index
  scf.for %t = %first to %end step %stride {
    %i, %j = func.call @place(%t, %down, %across) : (index, index, index) -> (index, index)
    %m = arith.muli %i, %bm : index
    %n = arith.muli %j, %bn : index
    %operands = lane.ring_stream %steps of %ring : !ring {
    ^bb0(%step: index):
      %k = arith.muli %step, %bk : index
      lane.yield %m, %k, %n, %k : index, index, index, index
    }
    %empty = lane.acc_splat %zero [%bm, %bn] : !acc
    %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
      %ta, %tb = lane.ring_wait %operands : !ring
      %started = lane.mma %ta, %tb, %so_far : !tile, !tile, !acc
      // This multiply stays in flight while the next is started.
      %more = lane.mma_wait %started pending 1 : !acc
      scf.yield %more : !acc
    }
    %done = lane.mma_wait %sum pending 0 : !acc
    lane.acc_store %done, %dc(%m, %n) : !acc, !target
  }
  return
}

// An even number of workgroups: one for each tile, or on the large chips at most one for each multiprocessor.
func.func private @grid(%c: !result) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %is_large_chip = lane.target_is feature "multicast"
  %bn = arith.select %is_large_chip, %c256, %c128 : index
  %rows = memref.dim %c, %c0 : !result
  %columns = memref.dim %c, %c1 : !result
  %pairs = arith.ceildivui %rows, %c256 : index
  %down = arith.muli %pairs, %c2 : index
  %across = arith.ceildivui %columns, %bn : index
  %tiles = arith.muli %down, %across : index

  %multiprocessors = lane.multiprocessors
  // The fewest that take no more rounds: each round is then a compact block of tiles.
  %rounds = arith.ceildivui %tiles, %multiprocessors : index
  %some = arith.maxui %rounds, %c1 : index
  %per_pair = arith.muli %some, %c2 : index
  %teams = arith.ceildivui %tiles, %per_pair : index
  %resident = arith.muli %teams, %c2 : index
  %grid = arith.select %is_large_chip, %resident, %tiles : index
  return %grid : index
}

// With mma.sync, four subgroups that each take 64 by 64 read the least from workgroup memory.
// They have the registers for that only if cp.async does their loads.
func.func @matmul_row_row(%a: !row, %b: !row, %c: !result) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %mma_sync = lane.target_is family "nvidia"
  %cp_async = lane.target_is feature "cp_async"
  %few = arith.andi %mma_sync, %cp_async : i1
  %threads = arith.select %few, %c128, %c256 : index
  %grid = call @grid(%c) : (!result) -> index
  gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@row_row) {
    %any_a = memref.cast %a : !row to !any
    %any_b = memref.cast %b : !row to !any
    func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
    gpu.terminator
  }
  return
}

func.func @matmul_row_col(%a: !row, %b: !col, %c: !result) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %mma_sync = lane.target_is family "nvidia"
  %cp_async = lane.target_is feature "cp_async"
  %few = arith.andi %mma_sync, %cp_async : i1
  %threads = arith.select %few, %c128, %c256 : index
  %grid = call @grid(%c) : (!result) -> index
  gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@row_col) {
    %any_a = memref.cast %a : !row to !any
    %any_b = memref.cast %b : !col to !any
    func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
    gpu.terminator
  }
  return
}

func.func @matmul_col_row(%a: !col, %b: !row, %c: !result) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %mma_sync = lane.target_is family "nvidia"
  %cp_async = lane.target_is feature "cp_async"
  %few = arith.andi %mma_sync, %cp_async : i1
  %threads = arith.select %few, %c128, %c256 : index
  %grid = call @grid(%c) : (!result) -> index
  gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@col_row) {
    %any_a = memref.cast %a : !col to !any
    %any_b = memref.cast %b : !row to !any
    func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
    gpu.terminator
  }
  return
}

func.func @matmul_col_col(%a: !col, %b: !col, %c: !result) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %mma_sync = lane.target_is family "nvidia"
  %cp_async = lane.target_is feature "cp_async"
  %few = arith.andi %mma_sync, %cp_async : i1
  %threads = arith.select %few, %c128, %c256 : index
  %grid = call @grid(%c) : (!result) -> index
  gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@col_col) {
    %any_a = memref.cast %a : !col to !any
    %any_b = memref.cast %b : !col to !any
    func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
    gpu.terminator
  }
  return
}
