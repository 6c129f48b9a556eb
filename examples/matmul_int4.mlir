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
// [splits, M, N], and the same seen as [splits, N, M].
!parts = memref<?x?x?xf32>
!turned = memref<?x?x?xf32, strided<[?, 1, ?]>>

!packed = !lane.descriptor<128x32xi16>
!source = !lane.descriptor<?x32xf16>
!column = !lane.descriptor<128x1xf16>
!target = !lane.descriptor<128x?xf32>
!tile = !lane.tile<?x32xf16>
!ring = !lane.ring<!lane.tile<128x32xi16>, !tile, !tile, !tile, !tile>
!codes = !lane.acc<128x32xi16>
!acc = !lane.acc<128x?xf32>
!quarter = (!acc, !codes, !tile, i16, i1) -> !acc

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
    %numbers = lane.acc_map %codes : (!codes) -> !lane.acc<128x32xf16> {
    ^bb0(%word: i16, %i: index, %j: index):
      %byte = arith.shrui %word, %shift : i16
      %code = arith.andi %byte, %mask : i16
      %tiny = arith.bitcast %code : i16 to f16
      %number = math.fma %tiny, %factor, %offset : f16
      lane.yield %number : f16
    }
    %w = lane.acc_to_tile %numbers : !lane.acc<128x32xf16> -> !lane.tile<128x32xf16>
    %more = lane.mma %w, %a, %sum : !lane.tile<128x32xf16>, !tile, !acc
    return %more : !acc
  }

  // A workgroup takes 128 columns and %bm rows of C, for up to %share blocks of K.
  func.func private @multiply(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index,
                              %bm: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0.0 : f32
    %c512 = arith.constant 512.0 : f32
    %first_byte = arith.constant 0 : i16
    %second_byte = arith.constant 8 : i16
    %false = arith.constant false
    %true = arith.constant true
    // Two or three workgroups share a multiprocessor.
    %memory = lane.workgroup_memory_limit
    %room = affine.min affine_map<(bytes) -> (73728, bytes - 16384)>(%memory)
    %stages = affine.apply affine_map<(room)[bm] -> (room floordiv (8192 + 256 * bm))>(%room)[%bm]
    %dw = lane.descriptor %words : !words -> !packed
    %da = lane.descriptor %a tile [%bm] : !halves -> !source
    %ds = lane.descriptor %scales : !halves -> !column
    %dc = lane.descriptor %parts tile [%bm] : !turned -> !target
    %ring = lane.ring %stages of %dw, %da, %da, %da, %da : !packed, !source, !source, !source, !source

    %x = gpu.block_id x
    %y = gpu.block_id y
    %split = gpu.block_id z
    %n = arith.muli %x, %c128 : index
    %m = arith.muli %y, %bm : index
    %blocks = memref.dim %words, %c0 : !words
    %start = arith.muli %split, %share : index
    %steps = affine.min affine_map<(share, blocks, start) -> (share, blocks - start)>(%share, %blocks, %start)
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
    %empty = lane.acc_splat %zero [%bm] : !acc
    %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
      %block = arith.addi %start, %step : index
      %scale = lane.acc_load %ds(%n, %block) : !column -> !lane.acc<128x1xf16>
      %tw, %a0, %a1, %a2, %a3 = lane.ring_wait %operands : !ring
      %codes = lane.tile_to_acc %tw : !lane.tile<128x32xi16> -> !codes
      %fresh = lane.acc_splat %zero [%bm] : !acc
      %0 = func.call @add_quarter(%fresh, %codes, %a0, %first_byte, %false) : !quarter
      %1 = func.call @add_quarter(%0, %codes, %a1, %first_byte, %true) : !quarter
      %2 = func.call @add_quarter(%1, %codes, %a2, %second_byte, %false) : !quarter
      %3 = func.call @add_quarter(%2, %codes, %a3, %second_byte, %true) : !quarter
      %unscaled = lane.mma_wait %3 pending 0 : !acc
      %more = lane.acc_map %so_far, %unscaled, %scale : (!acc, !acc, !lane.acc<128x1xf16>) -> !acc {
      ^bb0(%old: f32, %own: f32, %narrow: f16, %i: index, %j: index):
        %wide = arith.extf %narrow : f16 to f32
        %whole = arith.mulf %wide, %c512 : f32
        %new = math.fma %own, %whole, %old : f32
        lane.yield %new : f32
      }
      scf.yield %more : !acc
    }
    lane.acc_store %sum, %dc(%split, %n, %m) : !acc, !target
    return
  }

  gpu.func @few_rows(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %bm = arith.constant 16 : index
    func.call @multiply(%a, %words, %scales, %parts, %share, %bm) : (!halves, !words, !halves, !turned, index, index) -> ()
    gpu.return
  }

  gpu.func @more_rows(%a: !halves, %words: !words, %scales: !halves, %parts: !turned, %share: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %bm = arith.constant 64 : index
    func.call @multiply(%a, %words, %scales, %parts, %share, %bm) : (!halves, !words, !halves, !turned, index, index) -> ()
    gpu.return
  }

  // Adds the parts in their order, so results repeat bit for bit.
  gpu.func @merge(%parts: !parts, %c: !halves) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %m = gpu.block_id x
    %y = gpu.block_id y
    %thread = gpu.thread_id x
    %n = affine.apply affine_map<(y, thread) -> (128 * y + thread)>(%y, %thread)
    %splits = memref.dim %parts, %c0 : !parts
    %columns = memref.dim %c, %c1 : !halves
    %exists = arith.cmpi ult, %n, %columns : index
    scf.if %exists {
      %sum = scf.for %split = %c0 to %splits step %c1 iter_args(%so_far = %zero) -> f32 {
        %part = memref.load %parts[%split, %m, %n] : !parts
        %more = arith.addf %so_far, %part : f32
        scf.yield %more : f32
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
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %words = call @view_words(%packed) : (!bytes) -> !words
  %blocks = memref.dim %words, %c0 : !words
  %rows = memref.dim %c, %c0 : !halves
  %columns = memref.dim %c, %c1 : !halves
  %are_few = arith.cmpi ule, %rows, %c16 : index
  %bm = arith.select %are_few, %c16, %c64 : index
  %down = arith.ceildivui %rows, %bm : index
  %across = arith.ceildivui %columns, %c128 : index

  // K is split until each multiprocessor has about two workgroups, of at least two blocks each.
  %tiles = arith.muli %down, %across : index
  %some = arith.maxui %tiles, %c1 : index
  %multiprocessors = lane.multiprocessors
  %places = arith.addi %multiprocessors, %multiprocessors : index
  %fitting = arith.divui %places, %some : index
  %wanted = arith.maxui %fitting, %c1 : index
  %even = arith.ceildivui %blocks, %wanted : index
  %share = affine.max affine_map<(even) -> (even, 2)>(%even)
  %splits = arith.ceildivui %blocks, %share : index

  %elements = arith.muli %rows, %columns : index
  %bytes = affine.apply affine_map<(elements)[splits] -> (4 * splits * elements)>(%elements)[%splits]
  %memory = lane.workspace %bytes
  %parts = memref.view %memory[%c0][%splits, %rows, %columns] : memref<?xi8> to !parts
  %turned = memref.transpose %parts (s, m, n) -> (s, n, m) : !parts to !turned
  scf.if %are_few {
    gpu.launch_func @kernels::@few_rows blocks in (%across, %down, %splits) threads in (%c128, %c1, %c1)
        args(%a : !halves, %words : !words, %scales : !halves, %turned : !turned, %share : index)
  } else {
    gpu.launch_func @kernels::@more_rows blocks in (%across, %down, %splits) threads in (%c128, %c1, %c1)
        args(%a : !halves, %words : !words, %scales : !halves, %turned : !turned, %share : index)
  }
  gpu.launch_func @kernels::@merge blocks in (%rows, %across, %c1) threads in (%c128, %c1, %c1)
      args(%parts : !parts, %c : !halves)
  return
}
}
