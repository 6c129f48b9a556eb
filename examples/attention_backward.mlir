// The gradients of out = softmax(Q K' / sqrt(D)) V, as FlashAttention computes them, on every chip.
// The scores never reach memory, and the results repeat bit for bit. All matrices are [heads, S, D],
// where D is 64 or 128. lse is [heads, S], the logarithm of each row's sum of exponentials, as
// examples/attention/lse.mlir saves it.
//
//   lane-run examples/attention_backward.mlir --target gfx942 --entry attention_causal_backward \
//       --arg q.npy --arg k.npy --arg v.npy --arg out.npy --arg lse.npy --arg dout.npy \
//       --arg 2x100x64xf16 --arg 2x100x64xf16 --arg 2x100x64xf16 --out 6=dq.npy --out 7=dk.npy --out 8=dv.npy
//
// With delta the sum of each row of dO * O:
//
//   P = exp(Q K' / sqrt(D) - lse)   dV = P' dO
//   dS = P * (dO V' - delta)        dK = dS' Q / sqrt(D)   dQ = dS K / sqrt(D)
//
// A workgroup keeps one block of keys, with its dK and dV, and walks over the queries. It computes P
// and dS transposed, so that they stay in registers for those two. Each block of dQ gets a term from
// many workgroups, which take turns to add theirs.

!in = f16
!heads = memref<?x?x?x!in>
!sums = memref<?x?x?xf32>
!rows = memref<?x?xf32>
// These two have a place for each query of each head, padded to whole blocks. The first holds -lse, as a
// power of 2, and delta. The second counts the terms of dQ that a block has got.
!pairs = memref<2x?xf32>
!turns = memref<?xi32>
!view = memref<?x?x?x!in, strided<[?, ?, 1]>>
!wide_view = memref<?x?x?xf32, strided<[?, ?, 1]>>
// Sizes are left open, and settled for each head size and chip.
!source = !lane.descriptor<?x?x!in>
!target = !lane.descriptor<?x?xf32>
!tile = !lane.tile<?x?x!in>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<?x?xf32>
!halves = !lane.acc<?x?x!in>
!kernel = (!heads, !heads, !heads, !heads, !pairs, !sums, !turns, !heads, !heads, i1, index) -> ()
!launch = (!heads, !heads, !heads, !heads, !rows, !heads, !heads, !heads, !heads, i1) -> ()
!describe = (!heads, index, index, index, index) -> !source
#transposed = #lane.mat_transpose_mode<TRANSPOSE>

//===--- The algorithm ------------------------------------------------------------------------===//

// Key i is hidden from query j if i > j + %lead, and from all if i >= %keys. Few tiles of %bn keys have such.
func.func private @mask(%scores: !acc, %lead: i32, %keys: i32, %bn: i32) -> !acc {
  %whole = arith.minsi %lead, %keys : i32
  %is_cut = arith.cmpi slt, %whole, %bn : i32
  %seen = scf.if %is_cut -> !acc {
    %masked = lane.acc_map %scores : (!acc) -> !acc {
    ^bb0(%score: f32, %row: index, %column: index):
      %never = arith.constant 0xFF800000 : f32
      %i = arith.index_cast %row : index to i32
      %j = arith.index_cast %column : index to i32
      %exists = arith.cmpi slt, %i, %keys : i32
      %diagonal = arith.subi %i, %lead : i32
      %first = arith.select %exists, %diagonal, %bn : i32
      %is_seen = arith.cmpi sge, %j, %first : i32
      %kept = arith.select %is_seen, %score, %never : f32
      lane.yield %kept : f32
    }
    scf.yield %masked : !acc
  } else {
    scf.yield %scores : !acc
  }
  return %seen : !acc
}

// P', from K Q'.
func.func private @weigh(%scores: !acc, %pairs: !pairs, %row: index, %scale: f32) -> !halves {
  %weights = lane.acc_map %scores : (!acc) -> !halves {
  ^bb0(%score: f32, %i: index, %j: index):
    %c0 = arith.constant 0 : index
    %log2e = arith.constant 1.44269504 : f32
    %own = arith.addi %row, %j : index
    %less = memref.load %pairs[%c0, %own] : !pairs
    %factor = arith.mulf %scale, %log2e : f32
    %exponent = math.fma %score, %factor, %less : f32
    %weight = math.exp2 %exponent fastmath<afn> : f32
    %narrow = arith.truncf %weight : f32 to !in
    lane.yield %narrow : !in
  }
  return %weights : !halves
}

// dS', from P' and V dO'.
func.func private @differentiate(%weights: !halves, %dp: !acc, %pairs: !pairs, %row: index) -> !halves {
  %ds = lane.acc_map %weights, %dp : (!halves, !acc) -> !halves {
  ^bb0(%half: !in, %slope: f32, %i: index, %j: index):
    %c1 = arith.constant 1 : index
    %own = arith.addi %row, %j : index
    %mean = memref.load %pairs[%c1, %own] : !pairs
    %weight = arith.extf %half : !in to f32
    %centred = arith.subf %slope, %mean : f32
    %product = arith.mulf %weight, %centred : f32
    %narrow = arith.truncf %product : f32 to !in
    lane.yield %narrow : !in
  }
  return %ds : !halves
}

func.func private @find_scale(%d: index) -> f32 {
  %size = arith.index_cast %d : index to i32
  %real = arith.sitofp %size : i32 to f32
  %scale = math.rsqrt %real : f32
  return %scale : f32
}

func.func private @kernel(%q: !heads, %k: !heads, %v: !heads, %dout: !heads, %pairs: !pairs, %dq: !sums,
                          %turns: !turns, %dk: !heads, %dv: !heads, %causal: i1, %d: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %bm, %bn, %stages = call @tiles(%d) : (index) -> (index, index, index)
  %heads = memref.dim %q, %c0 : !heads
  %length = memref.dim %q, %c1 : !heads
  %scale = call @find_scale(%d) : (index) -> f32

  %of_q = call @describe(%q, %heads, %length, %bm, %d) : !describe
  %of_dout = call @describe(%dout, %heads, %length, %bm, %d) : !describe
  %of_k = call @describe(%k, %heads, %length, %bn, %d) : !describe
  %of_v = call @describe(%v, %heads, %length, %bn, %d) : !describe
  %of_dk = call @describe(%dk, %heads, %length, %bn, %d) : !describe
  %of_dv = call @describe(%dv, %heads, %length, %bn, %d) : !describe
  %stride = arith.muli %length, %d : index
  %dq_view = memref.reinterpret_cast %dq to offset: [0], sizes: [%heads, %length, %d], strides: [%stride, %d, 1] : !sums to !wide_view
  %of_dq = lane.descriptor %dq_view tile [%bm, %d] : !wide_view -> !target
  %key_ring = lane.ring %c1 of %of_k, %of_v : !source, !source
  %query_ring = lane.ring %stages of %of_q, %of_dout : !source, !source

  // The last block of keys has the first turn, since under a mask it is the first to reach each of
  // its queries. So a task waits only for earlier ones, and all workgroups run at the same time.
  %blocks = arith.ceildivui %length, %bn : index
  %end = arith.ceildivui %length, %bm : index
  %tasks = arith.muli %heads, %blocks : index
  %workgroup = gpu.block_id x
  %workgroups = gpu.grid_dim x
  scf.for %task = %workgroup to %tasks step %workgroups {
    %head, %later = func.call @divide(%task, %blocks) : (index, index) -> (index, index)
    %block = affine.apply affine_map<(blocks, later) -> (blocks - 1 - later)>(%blocks, %later)
    %key = arith.muli %block, %bn : index
    %left = arith.subi %length, %key : index
    %keys = arith.index_cast %left : index to i32
    %most = arith.index_cast %bn : index to i32
    %diagonal = arith.divui %key, %bm : index
    %start = arith.select %causal, %diagonal, %c0 : index
    %steps = arith.subi %end, %start : index
    %own = lane.ring_stream %c1 of %key_ring : !ring {
    ^bb0(%step: index):
      lane.yield %head, %key, %c0, %head, %key, %c0 : index, index, index, index, index, index
    }
    %others = lane.ring_stream %steps of %query_ring : !ring {
    ^bb0(%step: index):
      %query = affine.apply affine_map<(step, start)[bm] -> ((start + step) * bm)>(%step, %start)[%bm]
      lane.yield %head, %query, %c0, %head, %query, %c0 : index, index, index, index, index, index
    }
    %tk, %tv = lane.ring_wait %own : !ring
    %no_scores = lane.acc_splat %zero [%bn, %bm] : !acc
    %no_keys = lane.acc_splat %zero [%bn, %d] : !acc
    %no_queries = lane.acc_splat %zero [%bm, %d] : !acc

    %sums:2 = scf.for %step = %start to %end step %c1 iter_args(%old_dk = %no_keys, %old_dv = %no_keys) -> (!acc, !acc) {
      %query = arith.muli %step, %bm : index
      %ahead = arith.subi %query, %key : index
      %narrow = arith.index_cast %ahead : index to i32
      %lead = arith.select %causal, %narrow, %most : i32
      %tq, %tdo = lane.ring_wait %others : !ring
      %s = lane.mma %tk, %tq, %no_scores : !tile, !tile, !acc
      %row = affine.apply affine_map<(head, query)[length] -> (head * (length ceildiv 64 * 64) + query)>(%head, %query)[%length]
      %scores = lane.mma_wait %s pending 0 : !acc
      %visible = func.call @mask(%scores, %lead, %keys, %most) : (!acc, i32, i32, i32) -> !acc
      %p = func.call @weigh(%visible, %pairs, %row, %scale) : (!acc, !pairs, index, f32) -> !halves
      %dp = lane.mma %tv, %tdo, %no_scores : !tile, !tile, !acc
      %slopes = lane.mma_wait %dp pending 0 : !acc
      %ds = func.call @differentiate(%p, %slopes, %pairs, %row) : (!halves, !acc, !pairs, index) -> !halves

      %tp = lane.acc_to_tile %p : !halves -> !tile
      %tds = lane.acc_to_tile %ds : !halves -> !tile
      %more_dv = lane.mma %tp, %tdo, %old_dv {transpose_b = #transposed} : !tile, !tile, !acc
      %more_dk = lane.mma %tds, %tq, %old_dk {transpose_b = #transposed} : !tile, !tile, !acc
      %new_dv = lane.mma_wait %more_dv pending 0 : !acc
      %new_dk = lane.mma_wait %more_dk pending 0 : !acc
      %started = lane.mma %tds, %tk, %no_queries {transpose_a = #transposed, transpose_b = #transposed} : !tile, !tile, !acc
      %term = lane.mma_wait %started pending 0 : !acc

      // Under the mask, the blocks of keys past these queries add nothing.
      %reached = arith.divui %query, %bn : index
      %seen = arith.subi %reached, %block : index
      %turn = arith.select %causal, %seen, %later : index
      lane.acc_add %term, %of_dq(%head, %query, %c0) turn %turn of %turns[%row] : !acc, !target, !turns
      scf.yield %new_dk, %new_dv : !acc, !acc
    }
    %scales = lane.acc_splat %scale [%bn, %d] : !acc
    %scaled = lane.acc_elementwise mulf %sums#0, %scales : (!acc, !acc) -> !acc
    lane.acc_store %scaled, %of_dk(%head, %key, %c0) : !acc, !source
    lane.acc_store %sums#1, %of_dv(%head, %key, %c0) : !acc, !source
  }
  return
}

//===--- The chips and the host ---------------------------------------------------------------===//

// The queries of a step, which divide the keys of a block, and the stages of their ring.
func.func private @tiles(%d: index) -> (index, index, index) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %is_large_chip = lane.target_is feature "multicast"
  %is_wide = arith.cmpi ugt, %d, %c64 : index
  // A thread of a chip with MFMA has twice the registers.
  %mfma = lane.target_is feature "mfma_cdna2"
  // On RDNA 3, two lanes hold each element of an operand.
  %doubles = lane.target_is feature "wmma_rdna3"
  %is_tight = arith.ori %is_wide, %doubles : i1
  %tight = arith.select %is_tight, %c16, %c32 : index
  %few = arith.select %mfma, %c32, %tight : index
  %bm = arith.select %is_large_chip, %c64, %few : index
  %roomy = arith.select %is_wide, %c64, %c128 : index
  %usual = arith.select %doubles, %c32, %c64 : index
  %some = arith.select %mfma, %roomy, %usual : index
  %bn = arith.select %is_large_chip, %c128, %some : index
  %limit = lane.workgroup_memory_limit
  %needed = affine.apply affine_map<(d) -> (512 * d)>(%d)
  %has_room = arith.cmpi ugt, %limit, %needed : index
  %stages = arith.select %has_room, %c2, %c1 : index
  return %bm, %bn, %stages : index, index, index
}

// With one set of sizes for all matrices, the kernel needs fewer registers.
func.func private @describe(%m: !heads, %heads: index, %length: index, %rows: index, %d: index) -> !source {
  %stride = arith.muli %length, %d : index
  %view = memref.reinterpret_cast %m to offset: [0], sizes: [%heads, %length, %d], strides: [%stride, %d, 1] : !heads to !view
  %tiles = lane.descriptor %view tile [%rows, %d] : !view -> !source
  return %tiles : !source
}

// GPUs divide 32 bits much faster than 64.
func.func private @divide(%number: index, %divisor: index) -> (index, index) {
  %a = arith.index_cast %number : index to i32
  %b = arith.index_cast %divisor : index to i32
  %narrow = arith.divui %a, %b : i32
  %quotient = arith.index_castui %narrow : i32 to index
  %whole = arith.muli %quotient, %divisor : index
  %rest = arith.subi %number, %whole : index
  return %quotient, %rest : index, index
}

func.func private @check_shape(%a: !heads, %b: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %dimension = %c0 to %c3 step %c1 {
    %of_a = memref.dim %a, %dimension : !heads
    %of_b = memref.dim %b, %dimension : !heads
    %agree = arith.cmpi eq, %of_a, %of_b : index
    cf.assert %agree, "all matrices must have the shape of q"
  }
  return
}

func.func private @launch(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %lse: !rows, %dout: !heads,
                          %dq: !heads, %dk: !heads, %dv: !heads, %causal: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %heads = memref.dim %q, %c0 : !heads
  %length = memref.dim %q, %c1 : !heads
  %d = memref.dim %q, %c2 : !heads
  %is_small = arith.cmpi eq, %d, %c64 : index
  %is_large = arith.cmpi eq, %d, %c128 : index
  %is_known = arith.ori %is_small, %is_large : i1
  cf.assert %is_known, "the head size must be 64 or 128"
  call @check_shape(%q, %k) : (!heads, !heads) -> ()
  call @check_shape(%q, %v) : (!heads, !heads) -> ()
  call @check_shape(%q, %out) : (!heads, !heads) -> ()
  call @check_shape(%q, %dout) : (!heads, !heads) -> ()
  call @check_shape(%q, %dq) : (!heads, !heads) -> ()
  call @check_shape(%q, %dk) : (!heads, !heads) -> ()
  call @check_shape(%q, %dv) : (!heads, !heads) -> ()

  %padded = affine.apply affine_map<(length) -> (length ceildiv 64 * 64)>(%length)
  %count = arith.muli %heads, %padded : index
  %at_pairs = affine.apply affine_map<(count)[d] -> (4 * d * count)>(%count)[%d]
  %at_turns = affine.apply affine_map<(at, count) -> (at + 8 * count)>(%at_pairs, %count)
  %bytes = affine.apply affine_map<(at, count) -> (at + 4 * count)>(%at_turns, %count)
  %memory = lane.workspace %bytes
  %sums = memref.view %memory[%c0][%heads, %length, %d] : memref<?xi8> to !sums
  %pairs = memref.view %memory[%at_pairs][%count] : memref<?xi8> to !pairs
  %turns = memref.view %memory[%at_turns][%count] : memref<?xi8> to !turns

  gpu.launch blocks(%query, %head, %z) in (%gx = %padded, %gy = %heads, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) module(@kernels) function(@prepare) {
    %zero = arith.constant 0.0 : f32
    %none = arith.constant 0 : i32
    %exists = arith.cmpi ult, %query, %length : index
    %columns = arith.select %exists, %d, %c0 : index
    %own:2 = scf.for %column = %thread to %columns step %c64 iter_args(%so_far = %zero, %unused = %zero) -> (f32, f32) {
      %a = memref.load %out[%head, %query, %column] : !heads
      %b = memref.load %dout[%head, %query, %column] : !heads
      %wide_a = arith.extf %a : !in to f32
      %wide_b = arith.extf %b : !in to f32
      %more = math.fma %wide_a, %wide_b, %so_far : f32
      memref.store %zero, %sums[%head, %query, %column] : !sums
      %log = memref.load %lse[%head, %query] : !rows
      scf.yield %more, %log : f32, f32
    }
    %delta = lane.reduce add %own#0 workgroup : f32
    %is_first = arith.cmpi eq, %thread, %c0 : index
    scf.if %is_first {
      %row = affine.apply affine_map<(head, query)[padded] -> (head * padded + query)>(%head, %query)[%padded]
      %minus_log2e = arith.constant -1.44269504 : f32
      %power = arith.mulf %own#1, %minus_log2e : f32
      memref.store %power, %pairs[%c0, %row] : !pairs
      memref.store %delta, %pairs[%c1, %row] : !pairs
      memref.store %none, %turns[%row] : !turns
    }
    gpu.terminator
  }

  %tiles:3 = call @tiles(%d) : (index) -> (index, index, index)
  %blocks = arith.ceildivui %length, %tiles#1 : index
  %tasks = arith.muli %heads, %blocks : index
  %multiprocessors = lane.multiprocessors
  %grid = arith.minui %tasks, %multiprocessors : index
  %is_large_chip = lane.target_is feature "multicast"
  %cp_async = lane.target_is feature "cp_async"
  %of_others = arith.select %cp_async, %c128, %c256 : index
  %threads = arith.select %is_large_chip, %c256, %of_others : index
  scf.if %is_small {
    gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@small) {
      func.call @kernel(%q, %k, %v, %dout, %pairs, %sums, %turns, %dk, %dv, %causal, %c64) : !kernel
      gpu.terminator
    }
  } else {
    gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@large) {
      func.call @kernel(%q, %k, %v, %dout, %pairs, %sums, %turns, %dk, %dv, %causal, %c128) : !kernel
      gpu.terminator
    }
  }

  gpu.launch blocks(%row, %head, %z) in (%gx = %length, %gy = %heads, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) module(@kernels) function(@narrow) {
    scf.for %column = %thread to %d step %c64 {
      %sum = memref.load %sums[%head, %row, %column] : !sums
      %scale = func.call @find_scale(%d) : (index) -> f32
      %scaled = arith.mulf %sum, %scale : f32
      %narrow = arith.truncf %scaled : f32 to !in
      memref.store %narrow, %dq[%head, %row, %column] : !heads
    }
    gpu.terminator
  }
  return
}

func.func @attention_backward(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %lse: !rows, %dout: !heads,
                              %dq: !heads, %dk: !heads, %dv: !heads) {
  %causal = arith.constant false
  call @launch(%q, %k, %v, %out, %lse, %dout, %dq, %dk, %dv, %causal) : !launch
  return
}

// Query i sees the keys up to i.
func.func @attention_causal_backward(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %lse: !rows, %dout: !heads,
                                     %dq: !heads, %dk: !heads, %dv: !heads) {
  %causal = arith.constant true
  call @launch(%q, %k, %v, %out, %lse, %dout, %dq, %dk, %dv, %causal) : !launch
  return
}
