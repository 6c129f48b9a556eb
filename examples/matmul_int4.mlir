// C[M,N] = A[M,K] * W[N,K], for weights of 4 bits and few rows. A code q means (q - 8) times the
// scale of its 128 along K, which divides K. `pack` reorders the codes, once. It takes two to a byte,
// the low half first.
//
//   lane-run examples/matmul_int4.mlir --target sm90 --entry pack \
//       --arg w.npy --arg 192x128xi8 --out 1=packed.npy
//   lane-run examples/matmul_int4.mlir --target sm90 --entry matmul_int4 \
//       --arg a.npy --arg packed.npy --arg scales.npy --arg 5x192xf16 --out 3=c.npy
//
// Memory sets the pace. The kernel computes the transpose of C, so that the weights are the operand
// that stays in registers, and they are unpacked there.

!halves = memref<?x?xf16>
!bytes = memref<?x?xi8>
// [K/128, N, 32]. Word j of a block has the codes j, 32 + j, 64 + j and 96 + j, from the low end.
!words = memref<?x?x32xi16>
// [parts, M, N], and the same seen as [parts, N, M].
!parts = memref<?x?x?xf32>
!turned = memref<?x?x?xf32, strided<[?, 1, ?]>>

!packed = !lane.descriptor<?x32xi16>
!source = !lane.descriptor<?x32xf16>
!column = !lane.descriptor<?x1xf16>
!target = !lane.descriptor<?x?xf32>
!tile = !lane.tile<?x32xf16>
!ring = !lane.ring<!lane.tile<?x32xi16>, !tile, !tile, !tile, !tile>
!codes = !lane.acc<?x32xi16>
!scales = !lane.acc<?x1xf16>
!acc = !lane.acc<?x?xf32>
!quarter = (!acc, !codes, !tile, i16, i1) -> !acc
!multiply = (!halves, !words, !halves, !turned, index, index, index) -> ()

module attributes {gpu.container_module} {
gpu.module @kernels {
  gpu.func @pack_words(%w: !bytes, %words: !words) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %none = arith.constant 0 : i16
    %low = arith.constant 15 : i16
    %n = gpu.block_id x
    %block = gpu.block_id y
    %j = gpu.thread_id x
    %word = scf.for %quarter = %c0 to %c4 step %c1 iter_args(%so_far = %none) -> i16 {
      %at = affine.apply affine_map<(block, quarter, j) -> (64 * block + 16 * quarter + j floordiv 2)>(%block, %quarter, %j)
      %from = affine.apply affine_map<(j) -> (j mod 2 * 4)>(%j)
      %to = arith.muli %quarter, %c4 : index
      %right = arith.index_cast %from : index to i16
      %left = arith.index_cast %to : index to i16
      %byte = memref.load %w[%n, %at] : !bytes
      %wide = arith.extui %byte : i8 to i16
      %shifted = arith.shrui %wide, %right : i16
      %code = arith.andi %shifted, %low : i16
      %placed = arith.shli %code, %left : i16
      %more = arith.ori %so_far, %placed : i16
      scf.yield %more : i16
    }
    memref.store %word, %words[%block, %n, %j] : !words
    gpu.return
  }

  // Adds the product for one code of each word: the low or the high one of the byte at %shift.
  // As the bits of an f16, a low code q is q / 2^24, and a high one 16 times that. So no conversion is
  // needed: a mask and an FMA, which each serve two weights, give (q - 8) / 512 exactly.
  func.func private @add_quarter(%sum: !acc, %codes: !codes, %a: !tile, %shift: i16, %is_high: i1) -> !acc {
    %low = arith.constant 0x0F : i16
    %high = arith.constant 0xF0 : i16
    %of_low = arith.constant 32768.0 : f16
    %of_high = arith.constant 2048.0 : f16
    %offset = arith.constant -0.015625 : f16
    %mask = arith.select %is_high, %high, %low : i16
    %factor = arith.select %is_high, %of_high, %of_low : f16
    %numbers = lane.acc_map %codes : (!codes) -> !lane.acc<?x32xf16> {
    ^bb0(%word: i16, %i: index, %j: index):
      %byte = arith.shrui %word, %shift : i16
      %code = arith.andi %byte, %mask : i16
      %tiny = arith.bitcast %code : i16 to f16
      %number = math.fma %tiny, %factor, %offset : f16
      lane.yield %number : f16
    }
    %w = lane.acc_to_tile %numbers : !lane.acc<?x32xf16> -> !lane.tile<?x32xf16>
    %more = lane.mma %w, %a, %sum : !lane.tile<?x32xf16>, !tile, !acc
    return %more : !acc
  }

  // A step multiplies one block of K for a tile of %bm by %bn. The steps of a row of tiles form one
  // list, of which each workgroup takes %share (stream-K). It leaves a part for each tile that it meets.
  func.func private @multiply(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index,
                              %bm: index, %bn: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %zero = arith.constant 0.0 : f32
    %c512 = arith.constant 512.0 : f32
    %first_byte = arith.constant 0 : i16
    %second_byte = arith.constant 8 : i16
    %false = arith.constant false
    %true = arith.constant true
    // More stages would only make the scales wait longer.
    %memory = lane.workgroup_memory_limit
    %stages = affine.min affine_map<(bytes)[bm, bn] -> (3, (bytes - 8192) floordiv (64 * bn + 256 * bm))>(%memory)[%bm, %bn]
    %dw = lane.descriptor %words tile [%bn] : !words -> !packed
    %da = lane.descriptor %a tile [%bm] : !halves -> !source
    %ds = lane.descriptor %scales tile [%bn] : !halves -> !column
    %dc = lane.descriptor %parts tile [%bn, %bm] : !turned -> !target
    %ring = lane.ring %stages of %dw, %da, %da, %da, %da : !packed, !source, !source, !source, !source

    %x = gpu.block_id x
    %y = gpu.block_id y
    %thread = gpu.thread_id x
    %m = arith.muli %y, %bm : index
    %blocks = memref.dim %words, %c0 : !words
    %columns = memref.dim %words, %c1 : !words
    %across = arith.ceildivui %columns, %bn : index
    %all = arith.muli %across, %blocks : index
    %from = arith.muli %x, %share : index
    %to = affine.min affine_map<(from, share, all) -> (from + share, all)>(%from, %share, %all)
    %first_tile = arith.divui %from, %blocks : index
    %past_tile = arith.ceildivui %to, %blocks : index
    scf.for %tile = %first_tile to %past_tile step %c1 {
      %n = arith.muli %tile, %bn : index
      %before = arith.muli %tile, %blocks : index
      %start = affine.max affine_map<(from, before) -> (from - before, 0)>(%from, %before)
      %stop = affine.min affine_map<(to, before, blocks) -> (to - before, blocks)>(%to, %before, %blocks)
      %steps = arith.subi %stop, %start : index
      %operands = lane.ring_stream %steps of %ring : !ring {
      ^bb0(%step: index):
        %block = arith.addi %start, %step : index
        %k0 = affine.apply affine_map<(block) -> (128 * block)>(%block)
        %k1 = affine.apply affine_map<(block) -> (128 * block + 32)>(%block)
        %k2 = affine.apply affine_map<(block) -> (128 * block + 64)>(%block)
        %k3 = affine.apply affine_map<(block) -> (128 * block + 96)>(%block)
        lane.yield %block, %n, %c0, %m, %k0, %m, %k1, %m, %k2, %m, %k3
            : index, index, index, index, index, index, index, index, index, index, index
      }
      %empty = lane.acc_splat %zero [%bn, %bm] : !acc
      %first = lane.acc_load %ds(%n, %start) : !column -> !scales
      %sum:2 = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty, %scale = %first) -> (!acc, !scales) {
        // Scales are loaded a step ahead, and asked into the cache long before that. From memory they
        // would queue behind all the weights that are on their way.
        %next = affine.apply affine_map<(start, step) -> (start + step + 1)>(%start, %step)
        %coming = lane.acc_load %ds(%n, %next) : !column -> !scales
        %phase = arith.remui %step, %c8 : index
        %is_due = arith.cmpi eq, %phase, %c0 : index
        scf.if %is_due {
          %column = affine.min affine_map<(n, thread, columns)[bn] -> (n + thread mod bn, columns - 1)>(%n, %thread, %columns)[%bn]
          %later = affine.min affine_map<(next, stop) -> (next + 15, stop - 1)>(%next, %stop)
          memref.prefetch %scales[%column, %later], read, locality<2>, data : !halves
        }
        %tw, %a0, %a1, %a2, %a3 = lane.ring_wait %operands : !ring
        %codes = lane.tile_to_acc %tw : !lane.tile<?x32xi16> -> !codes
        %0 = func.call @add_quarter(%empty, %codes, %a0, %first_byte, %false) : !quarter
        %1 = func.call @add_quarter(%0, %codes, %a1, %first_byte, %true) : !quarter
        %2 = func.call @add_quarter(%1, %codes, %a2, %second_byte, %false) : !quarter
        %3 = func.call @add_quarter(%2, %codes, %a3, %second_byte, %true) : !quarter
        %unscaled = lane.mma_wait %3 pending 0 : !acc
        %more = lane.acc_map %so_far, %unscaled, %scale : (!acc, !acc, !scales) -> !acc {
        ^bb0(%old: f32, %own: f32, %narrow: f16, %i: index, %j: index):
          %wide = arith.extf %narrow : f16 to f32
          %whole = arith.mulf %wide, %c512 : f32
          %new = math.fma %own, %whole, %old : f32
          lane.yield %new : f32
        }
        scf.yield %more, %coming : !acc, !scales
      }
      %opener = arith.divui %before, %share : index
      %part = arith.subi %x, %opener : index
      lane.acc_store %sum#0, %dc(%part, %n, %m) : !acc, !target
    }
    return
  }

  gpu.func @rows_16(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %bm = arith.constant 16 : index
    %bn = arith.constant 128 : index
    func.call @multiply(%a, %words, %scales, %parts, %share, %bm, %bn) : !multiply
    gpu.return
  }

  gpu.func @rows_32(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %bm = arith.constant 32 : index
    %bn = arith.constant 128 : index
    func.call @multiply(%a, %words, %scales, %parts, %share, %bm, %bn) : !multiply
    gpu.return
  }

  gpu.func @rows_64(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index) kernel
      attributes {known_block_size = array<i32: 384, 1, 1>, lane.internal} {
    %bm = arith.constant 64 : index
    %bn = arith.constant 192 : index
    func.call @multiply(%a, %words, %scales, %parts, %share, %bm, %bn) : !multiply
    gpu.return
  }

  // Adds each tile's parts in their order, so results repeat bit for bit.
  gpu.func @merge(%parts: !parts, %c: !halves, %bn: index, %blocks: index, %share: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %zero = arith.constant 0.0 : f32
    %m = gpu.block_id x
    %y = gpu.block_id y
    %thread = gpu.thread_id x
    %n = affine.apply affine_map<(y, thread) -> (128 * y + thread)>(%y, %thread)
    %tile = arith.divui %n, %bn : index
    %before = arith.muli %tile, %blocks : index
    %after = arith.addi %before, %blocks : index
    %first = arith.divui %before, %share : index
    %past = arith.ceildivui %after, %share : index
    %count = arith.subi %past, %first : index
    %columns = memref.dim %c, %c1 : !halves
    %exists = arith.cmpi ult, %n, %columns : index
    scf.if %exists {
      // Eight loads are in flight together.
      %sum = scf.for %base = %c0 to %count step %c8 iter_args(%earlier = %zero) -> f32 {
        %of_eight = scf.for %i = %c0 to %c8 step %c1 iter_args(%so_far = %earlier) -> f32 {
          %part = arith.addi %base, %i : index
          %is_part = arith.cmpi ult, %part, %count : index
          %at = arith.select %is_part, %part, %c0 : index
          %loaded = memref.load %parts[%at, %m, %n] : !parts
          %own = arith.select %is_part, %loaded, %zero : f32
          %more = arith.addf %so_far, %own : f32
          scf.yield %more : f32
        }
        scf.yield %of_eight : f32
      }
      %rounded = arith.truncf %sum : f32 to f16
      memref.store %rounded, %c[%m, %n] : !halves
    }
    gpu.return
  }
}

func.func private @view_words(%packed: !bytes) -> !words {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %columns = memref.dim %packed, %c0 : !bytes
  %bytes = memref.dim %packed, %c1 : !bytes
  %blocks = arith.divui %bytes, %c64 : index
  %rest = arith.remui %bytes, %c64 : index
  %divides = arith.cmpi eq, %rest, %c0 : index
  cf.assert %divides, "128 must divide K"
  %flat = memref.collapse_shape %packed [[0, 1]] : !bytes into memref<?xi8>
  %words = memref.view %flat[%c0][%blocks, %columns] : memref<?xi8> to !words
  return %words : !words
}

func.func @pack(%w: !bytes, %packed: !bytes) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %words = call @view_words(%packed) : (!bytes) -> !words
  %blocks = memref.dim %words, %c0 : !words
  %columns = memref.dim %words, %c1 : !words
  gpu.launch_func @kernels::@pack_words blocks in (%columns, %blocks, %c1) threads in (%c32, %c1, %c1)
      args(%w : !bytes, %words : !words)
  return
}

func.func @matmul_int4(%a: !halves, %packed: !bytes, %scales: !halves, %c: !halves) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c192 = arith.constant 192 : index
  %c384 = arith.constant 384 : index
  %words = call @view_words(%packed) : (!bytes) -> !words
  %blocks = memref.dim %words, %c0 : !words
  %rows = memref.dim %c, %c0 : !halves
  %columns = memref.dim %c, %c1 : !halves
  // Tiles have 16, 32 or 64 rows. The last are wider, so that more weights share each load of A, and
  // a multiprocessor holds only one of their workgroups, and not two.
  %fitting = affine.apply affine_map<(rows) -> (rows ceildiv 16 * 16)>(%rows)
  %is_wide = arith.cmpi ugt, %rows, %c32 : index
  %short = arith.maxui %fitting, %c16 : index
  %bm = arith.select %is_wide, %c64, %short : index
  %bn = arith.select %is_wide, %c192, %c128 : index
  %together = arith.select %is_wide, %c1, %c2 : index
  %down = arith.ceildivui %rows, %bm : index
  %across = arith.ceildivui %columns, %bn : index

  %multiprocessors = lane.multiprocessors
  %places = arith.muli %together, %multiprocessors : index
  %steps = arith.muli %across, %blocks : index
  %some = arith.maxui %down, %c1 : index
  %for_row = arith.divui %places, %some : index
  %wanted = arith.maxui %for_row, %c1 : index
  %even = arith.ceildivui %steps, %wanted : index
  %share = arith.maxui %even, %c2 : index
  %grid = arith.ceildivui %steps, %share : index
  %whole = arith.ceildivui %blocks, %share : index
  %most = arith.addi %whole, %c1 : index

  %elements = arith.muli %rows, %columns : index
  %bytes = affine.apply affine_map<(elements)[most] -> (4 * most * elements)>(%elements)[%most]
  %memory = lane.workspace %bytes
  %parts = memref.view %memory[%c0][%most, %rows, %columns] : memref<?xi8> to !parts
  %turned = memref.transpose %parts (s, m, n) -> (s, n, m) : !parts to !turned
  scf.index_switch %bm
  case 16 {
    gpu.launch_func @kernels::@rows_16 blocks in (%grid, %down, %c1) threads in (%c128, %c1, %c1)
        args(%a : !halves, %words : !words, %scales : !halves, %turned : !turned, %share : index)
    scf.yield
  }
  case 32 {
    gpu.launch_func @kernels::@rows_32 blocks in (%grid, %down, %c1) threads in (%c128, %c1, %c1)
        args(%a : !halves, %words : !words, %scales : !halves, %turned : !turned, %share : index)
    scf.yield
  }
  default {
    gpu.launch_func @kernels::@rows_64 blocks in (%grid, %down, %c1) threads in (%c384, %c1, %c1)
        args(%a : !halves, %words : !words, %scales : !halves, %turned : !turned, %share : index)
    scf.yield
  }
  %strips = arith.ceildivui %columns, %c128 : index
  gpu.launch_func @kernels::@merge blocks in (%rows, %strips, %c1) threads in (%c128, %c1, %c1)
      args(%parts : !parts, %c : !halves, %bn : index, %blocks : index, %share : index)
  return
}
}
