// C[M,N] = A[M,K] * B[N,K], where A has at most two nonzeros in each four along K. `compress` turns
// A into its values [M, K/2] and their places [M, K/16], once. 128 divides K.
//
//   lane-run examples/matmul_sparse.mlir --target sm90 --entry compress \
//       --arg a.npy --arg 64x128xf16 --arg 64x16xi16 --out 1=values.npy --out 2=meta.npy
//   lane-run examples/matmul_sparse.mlir --target sm90 --entry matmul_sparse \
//       --arg values.npy --arg meta.npy --arg b.npy --arg 64x200xf16 --out 3=c.npy

!matrix = memref<?x?xf16>
!meta = memref<?x?xi16>

!source = !lane.descriptor<?x?xf16>
!places = !lane.descriptor<?x8xi16>
!tile = !lane.tile<?x?xf16>
!words = !lane.tile<?x8xi16>
!ring = !lane.ring<!tile, !words, !tile>
!acc = !lane.acc<?x?xf32>
!multiply = (!matrix, !meta, !matrix, !matrix, index, index, index) -> ()

module attributes {gpu.container_module} {
gpu.module @kernels {
  // Each thread takes 16 neighbours. With NONE in place of PRUNE_ONLY, a matrix that is not 2:4 is
  // refused, and not pruned.
  gpu.func @compress_rows(%a: !matrix, %values: !matrix, %meta: !meta) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = memref.dim %meta, %c0 : !meta
    %words = memref.dim %meta, %c1 : !meta
    %thread = gpu.global_id x
    %m = arith.divui %thread, %words : index
    %word = arith.remui %thread, %words : index
    %exists = arith.cmpi ult, %m, %rows : index
    scf.if %exists {
      %k = affine.apply affine_map<(word) -> (16 * word)>(%word)
      %half = affine.apply affine_map<(word) -> (8 * word)>(%word)
      %dense = vector.load %a[%m, %k] : !matrix, vector<16xf16>
      %kept, %places = lane.compress PRUNE_ONLY %dense : vector<16xf16>
      vector.store %kept, %values[%m, %half] : !matrix, vector<8xf16>
      memref.store %places, %meta[%m, %word] : !meta
    }
    gpu.return
  }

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

  func.func private @multiply(%values: !matrix, %meta: !meta, %b: !matrix, %c: !matrix, %down: index,
                              %across: index, %peers: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %c256 = arith.constant 256 : index
    %zero = arith.constant 0.0 : f32
    %is_large = lane.target_is feature "multicast"
    %memory = lane.workgroup_memory_limit
    %bn = affine.min affine_map<(bytes) -> (128, 64 + bytes floordiv 163840 * 64)>(%memory)
    %bm = arith.select %is_large, %c256, %bn : index
    %stages = affine.min affine_map<(bytes)[bm, bn] -> (3, bytes floordiv (144 * bm + 256 * bn))>(%memory)[%bm, %bn]

    %dv = lane.descriptor %values tile [%bm, %c64] peers %peers : !matrix -> !source
    %dm = lane.descriptor %meta tile [%bm] peers %peers : !meta -> !places
    %db = lane.descriptor %b tile [%bn, %c128] : !matrix -> !source
    %dc = lane.descriptor %c tile [%bm, %bn] : !matrix -> !source
    %ring = lane.ring %stages of %dv, %dm, %db : !source, !places, !source

    %depth = memref.dim %b, %c1 : !matrix
    %steps = arith.divui %depth, %c128 : index
    %teams = arith.muli %down, %across : index
    %tiles = arith.muli %teams, %peers : index
    %first = gpu.block_id x
    %grid = gpu.grid_dim x
    scf.for %t = %first to %tiles step %grid {
      %i, %j = func.call @place(%t, %down, %across, %peers) : (index, index, index, index) -> (index, index)
      %m = arith.muli %i, %bm : index
      %n = arith.muli %j, %bn : index
      %operands = lane.ring_stream %steps of %ring : !ring {
      ^bb0(%step: index):
        %k = arith.muli %step, %c128 : index
        %half = arith.muli %step, %c64 : index
        %word = affine.apply affine_map<(step) -> (8 * step)>(%step)
        lane.yield %m, %half, %m, %word, %n, %k : index, index, index, index, index, index
      }
      %empty = lane.acc_splat %zero [%bm, %bn] : !acc
      %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
        %tv, %tm, %tb = lane.ring_wait %operands : !ring
        %started = lane.in_turn -> !acc {
          %0 = lane.mma %tv, %tb, %so_far sparse %tm : !tile, !tile, !acc, !words
          lane.yield %0 : !acc
        }
        // The next step needs the registers of this one's metadata.
        %more = lane.mma_wait %started pending 0 : !acc
        scf.yield %more : !acc
      }
      lane.acc_store %sum, %dc(%m, %n) : !acc, !source
    }
    return
  }

  gpu.func @sparse(%values: !matrix, %meta: !meta, %b: !matrix, %c: !matrix, %down: index, %across: index)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>, lane.internal} {
    %c1 = arith.constant 1 : index
    func.call @multiply(%values, %meta, %b, %c, %down, %across, %c1) : !multiply
    gpu.return
  }

  // Two workgroups share each load of A.
  gpu.func @sparse_in_pairs(%values: !matrix, %meta: !meta, %b: !matrix, %c: !matrix, %down: index, %across: index)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>, lane.internal} {
    %c2 = arith.constant 2 : index
    %is_large = lane.target_is feature "multicast"
    scf.if %is_large {
      func.call @multiply(%values, %meta, %b, %c, %down, %across, %c2) : !multiply
    }
    gpu.return
  }
}

func.func private @check(%dense: !matrix, %values: !matrix, %meta: !meta) {
  %c1 = arith.constant 1 : index
  %depth = memref.dim %dense, %c1 : !matrix
  %half = memref.dim %values, %c1 : !matrix
  %words = memref.dim %meta, %c1 : !meta
  %by_values = affine.apply affine_map<(half) -> (2 * half)>(%half)
  %by_words = affine.apply affine_map<(words) -> (16 * words)>(%words)
  %rounded = affine.apply affine_map<(depth) -> (depth floordiv 128 * 128)>(%depth)
  %0 = arith.cmpi eq, %rounded, %depth : index
  %1 = arith.cmpi eq, %by_values, %depth : index
  %2 = arith.cmpi eq, %by_words, %depth : index
  %both = arith.andi %1, %2 : i1
  cf.assert %0, "128 must divide K"
  cf.assert %both, "the values need K/2 columns, and the metadata K/16"
  return
}

func.func @compress(%a: !matrix, %values: !matrix, %meta: !meta) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  call @check(%a, %values, %meta) : (!matrix, !matrix, !meta) -> ()
  %rows = memref.dim %meta, %c0 : !meta
  %words = memref.dim %meta, %c1 : !meta
  %threads = arith.muli %rows, %words : index
  %grid = arith.ceildivui %threads, %c256 : index
  gpu.launch_func @kernels::@compress_rows blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
      args(%a : !matrix, %values : !matrix, %meta : !meta)
  return
}

func.func @matmul_sparse(%values: !matrix, %meta: !meta, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  call @check(%b, %values, %meta) : (!matrix, !matrix, !meta) -> ()
  %is_large = lane.target_is feature "multicast"
  %memory = lane.workgroup_memory_limit
  %bn = affine.min affine_map<(bytes) -> (128, 64 + bytes floordiv 163840 * 64)>(%memory)
  %bm = arith.select %is_large, %c256, %bn : index
  %rows = memref.dim %c, %c0 : !matrix
  %columns = memref.dim %c, %c1 : !matrix
  %down = arith.ceildivui %rows, %bm : index
  %across = arith.ceildivui %columns, %bn : index
  %tiles = arith.muli %down, %across : index

  // On the large chips a workgroup stays for many tiles. Pairs are faster, unless filling up an odd
  // number of columns costs a further round.
  %multiprocessors = lane.multiprocessors
  %pairs_across = affine.apply affine_map<(across) -> (across ceildiv 2)>(%across)
  %pairs = arith.muli %down, %pairs_across : index
  %places = affine.apply affine_map<(all) -> (all ceildiv 2)>(%multiprocessors)
  %rounds = arith.ceildivui %tiles, %multiprocessors : index
  %rounds_in_pairs = arith.ceildivui %pairs, %places : index
  %is_free = arith.cmpi ule, %rounds_in_pairs, %rounds : index
  %in_pairs = arith.andi %is_large, %is_free : i1
  scf.if %in_pairs {
    %grid = affine.min affine_map<(pairs, places) -> (2 * pairs, 2 * places)>(%pairs, %places)
    gpu.launch_func @kernels::@sparse_in_pairs blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%values : !matrix, %meta : !meta, %b : !matrix, %c : !matrix, %down : index, %pairs_across : index)
  } else {
    %resident = arith.minui %tiles, %multiprocessors : index
    %grid = arith.select %is_large, %resident, %tiles : index
    gpu.launch_func @kernels::@sparse blocks in (%grid, %c1, %c1) threads in (%c256, %c1, %c1)
        args(%values : !matrix, %meta : !meta, %b : !matrix, %c : !matrix, %down : index, %across : index)
  }
  return
}
}
