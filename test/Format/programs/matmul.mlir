// The matmul of the first release, which loads by hand and, with TMA, stays for many tiles.
// Programs like it must keep working, so this copy never changes.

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

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // The row and column of tile %t. Tiles run down bands of 8 rows of tiles, so that
    // those in work at one time share their operands in the cache.
    func.func private @place(%t: index, %down: index, %across: index) -> (index, index) {
      %c8 = arith.constant 8 : index
      %per_band = arith.muli %across, %c8 : index
      %band = arith.divui %t, %per_band : index
      %inside = arith.remui %t, %per_band : index
      %top = arith.muli %band, %c8 : index
      %left = arith.subi %down, %top : index
      %height = arith.minui %left, %c8 : index
      %below = arith.remui %inside, %height : index
      %row = arith.addi %top, %below : index
      %column = arith.divui %inside, %height : index
      return %row, %column : index, index
    }

    func.func private @matmul(%a: !any, %b: !any, %c: !result) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %c32 = arith.constant 32 : index
      %c64 = arith.constant 64 : index
      %c256 = arith.constant 256 : index
      %zero = arith.constant 0.0 : !sum

      %tma = lane.target_is feature "tma"
      %memory = lane.workgroup_memory_limit
      %bm = arith.constant 128 : index
      %bn = arith.select %tma, %c256, %bm : index
      %enough = arith.constant 163840 : index
      %roomy = arith.cmpi uge, %memory, %enough : index
      %bk = arith.select %roomy, %c64, %c32 : index
      %lines = arith.addi %bm, %bn : index
      %elements = arith.muli %lines, %bk : index
      %stage_bytes = arith.muli %elements, %c2 : index
      %fitting = arith.divui %memory, %stage_bytes : index
      %stages = arith.minui %fitting, %c4 : index
      %peers = arith.select %tma, %c2, %c1 : index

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
      %needed = arith.ceildivui %depth, %bk : index
      %ahead = arith.subi %stages, %c1 : index
      %steps = arith.maxui %needed, %ahead : index
      %first = gpu.block_id x
      %grid = gpu.grid_dim x

      %has_work = arith.cmpi ult, %first, %tiles : index
      scf.if %has_work {
        %i0, %j0 = func.call @place(%first, %down, %across) : (index, index, index) -> (index, index)
        %m0 = arith.muli %i0, %bm : index
        %n0 = arith.muli %j0, %bn : index
        scf.for %step = %c0 to %ahead step %c1 {
          %k = arith.muli %step, %bk : index
          lane.ring_load %ring (%m0, %k), (%n0, %k) : !ring
        }
        %turn = arith.subi %steps, %ahead : index

        // With TMA a workgroup stays for many tiles, and starts to load the next before it
        // stores one. Elsewhere there is a workgroup for each tile.
        %persists = lane.target_is feature "tma"
        %second = arith.addi %first, %c1 : index
        %end = arith.select %persists, %tiles, %second : index
        %stride = arith.select %persists, %grid, %c1 : index
        scf.for %t = %first to %end step %stride iter_args(%m = %m0, %n = %n0) -> (index, index) {
          %later = arith.addi %t, %stride : index
          %is_left = arith.cmpi ult, %later, %tiles : index
          %goes_on = arith.andi %persists, %is_left : i1
          %next = arith.select %goes_on, %later, %t : index
          %i, %j = func.call @place(%next, %down, %across) : (index, index, index) -> (index, index)
          %next_m = arith.muli %i, %bm : index
          %next_n = arith.muli %j, %bn : index

          %empty = lane.acc_splat %zero [%bm, %bn] : !acc
          %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
            %ta, %tb = lane.ring_wait %ring : !ring
            %started = lane.mma %ta, %tb, %so_far : !tile, !tile, !acc
            // The multiply before this one is now done, so its stage can be loaded again.
            %more = lane.mma_wait %started pending 1 : !acc

            %stays = arith.cmpi ult, %step, %turn : index
            %loads = arith.ori %stays, %goes_on : i1
            scf.if %loads {
              %in_this = arith.addi %step, %ahead : index
              %in_next = arith.subi %step, %turn : index
              %number = arith.select %stays, %in_this, %in_next : index
              %k = arith.muli %number, %bk : index
              %load_m = arith.select %stays, %m, %next_m : index
              %load_n = arith.select %stays, %n, %next_n : index
              lane.ring_load %ring (%load_m, %k), (%load_n, %k) : !ring
            }
            scf.yield %more : !acc
          }
          %done = lane.mma_wait %sum pending 0 : !acc
          lane.acc_store %done, %dc(%m, %n) : !acc, !target
          scf.yield %next_m, %next_n : index, index
        }
      }
      return
    }

    gpu.func @row_row(%a: !row, %b: !row, %c: !result) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>} {
      %any_a = memref.cast %a : !row to !any
      %any_b = memref.cast %b : !row to !any
      func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
      gpu.return
    }

    gpu.func @row_col(%a: !row, %b: !col, %c: !result) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>} {
      %any_a = memref.cast %a : !row to !any
      %any_b = memref.cast %b : !col to !any
      func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
      gpu.return
    }

    gpu.func @col_row(%a: !col, %b: !row, %c: !result) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>} {
      %any_a = memref.cast %a : !col to !any
      %any_b = memref.cast %b : !row to !any
      func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
      gpu.return
    }

    gpu.func @col_col(%a: !col, %b: !col, %c: !result) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>} {
      %any_a = memref.cast %a : !col to !any
      %any_b = memref.cast %b : !col to !any
      func.call @matmul(%any_a, %any_b, %c) : (!any, !any, !result) -> ()
      gpu.return
    }
  }

  // An even number of workgroups: one for each tile, or with TMA at most one for each multiprocessor.
  func.func private @grid(%c: !result) -> index {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c128 = arith.constant 128 : index
    %c256 = arith.constant 256 : index
    %tma = lane.target_is feature "tma"
    %bn = arith.select %tma, %c256, %c128 : index
    %rows = memref.dim %c, %c0 : !result
    %columns = memref.dim %c, %c1 : !result
    %pairs = arith.ceildivui %rows, %c256 : index
    %down = arith.muli %pairs, %c2 : index
    %across = arith.ceildivui %columns, %bn : index
    %tiles = arith.muli %down, %across : index

    %hopper = lane.target_is family "hopper"
    %on_h100 = arith.constant 132 : index
    %on_b200 = arith.constant 148 : index
    %multiprocessors = arith.select %hopper, %on_h100, %on_b200 : index
    // The fewest that take no more rounds: each round is then a compact block of tiles.
    %rounds = arith.ceildivui %tiles, %multiprocessors : index
    %some = arith.maxui %rounds, %c1 : index
    %per_pair = arith.muli %some, %c2 : index
    %teams = arith.ceildivui %tiles, %per_pair : index
    %resident = arith.muli %teams, %c2 : index
    %grid = arith.select %tma, %resident, %tiles : index
    return %grid : index
  }

  func.func @matmul_row_row(%a: !row, %b: !row, %c: !result) {
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %grid = call @grid(%c) : (!result) -> index
    gpu.launch_func @kernels::@row_row blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%a : !row, %b : !row, %c : !result)
    return
  }

  func.func @matmul_row_col(%a: !row, %b: !col, %c: !result) {
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %grid = call @grid(%c) : (!result) -> index
    gpu.launch_func @kernels::@row_col blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%a : !row, %b : !col, %c : !result)
    return
  }

  func.func @matmul_col_row(%a: !col, %b: !row, %c: !result) {
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %grid = call @grid(%c) : (!result) -> index
    gpu.launch_func @kernels::@col_row blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%a : !col, %b : !row, %c : !result)
    return
  }

  func.func @matmul_col_col(%a: !col, %b: !col, %c: !result) {
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %grid = call @grid(%c) : (!result) -> index
    gpu.launch_func @kernels::@col_col blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%a : !col, %b : !col, %c : !result)
    return
  }
}
