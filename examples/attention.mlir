// out = softmax(Q K' / sqrt(D)) V, as FlashAttention computes it, on every chip. The scores never
// reach memory. q and out are [B,H,S,D], and k and v [B,G,T,D]; D is 64 or 128, and G divides H.
//
//   lane-run examples/attention.mlir --target gfx942 --entry attention_causal \
//       --arg q.npy --arg k.npy --arg v.npy --arg 1x4x100x64xf16 --out 3=out.npy
//
// The files of examples/attention/ each replace a few of these definitions, to make a variant.

!in = f16
#small = 64 : index
#large = 128 : index
#huge = 268435456.0 : f32
!heads = memref<?x?x?x?x!in>
// One more argument, which only variants use.
!extra = index
// Sizes are left open, and settled for each head size and chip.
!source = !lane.descriptor<?x?x!in>
!tile = !lane.tile<?x?x!in>
!ring = !lane.ring<!tile>
!acc = !lane.acc<?x?xf32>
!weights = !lane.acc<?x?x!in>
!rows = !lane.acc<?x1xf32>
!view = memref<?x?x?x?x!in, strided<[?, ?, ?, 1], offset: ?>>
!score = (!acc, f32, index, index, index, index, !extra) -> (!acc, f32)
!pick = (f32, f32, f32, f32) -> f32
!stream = (!ring, index, index, index, index, index, !extra) -> !ring
!attend = (!tile, !ring, !ring, index, index, index, index, index, !extra, index, index, index) -> (!acc, !rows, !rows)
!kernel = (!heads, !heads, !heads, !heads, i1, !extra, index, index) -> ()
!agree = (!heads, !heads, index) -> i1
!launch = (!heads, !heads, !heads, !heads, i1, !extra) -> ()
#transposed = #lane.mat_transpose_mode<TRANSPOSE>

//===--- The algorithm ------------------------------------------------------------------------===//

// Hides what row i must not see of the %bn keys from %key on: those past %horizon + i, or %end.
func.func private @mask(%scores: !acc, %key: index, %bn: index, %horizon: index, %end: index) -> !acc {
  %last_whole = affine.min affine_map<(horizon, end, bn) -> (horizon + 1 - bn, end - bn)>(%horizon, %end, %bn)
  %is_cut = arith.cmpi sgt, %key, %last_whole : index
  %seen = scf.if %is_cut -> !acc {
    %diagonal = arith.subi %horizon, %key : index
    %edge = affine.apply affine_map<(end, key) -> (end - key - 1)>(%end, %key)
    %masked = lane.acc_map %scores : (!acc) -> !acc {
    ^bb0(%score: f32, %i: index, %j: index):
      %own = arith.addi %diagonal, %i : index
      %limit = arith.minsi %own, %edge : index
      %is_seen = arith.cmpi sle, %j, %limit : index
      %never = arith.constant 0xFF800000 : f32
      %kept = arith.select %is_seen, %score, %never : f32
      lane.yield %kept : f32
    }
    scf.yield %masked : !acc
  } else {
    scf.yield %scores : !acc
  }
  return %seen : !acc
}

// An exponent is one fused multiply-add, which takes a rounded maximum from an exact product. Up to
// #huge, the rounding scales all weights of a row alike, by at most 2^8. Beyond, it would overflow
// them. But there the next lower score is so far off that only the largest have any weight, whatever
// the factor. So such a row takes this one, the next power of 2, whose products need no rounding.
func.func private @coarsen(%scale: f32) -> f32 {
  %fraction = arith.constant 0x007FFFFF : i32
  %exponent = arith.constant 0x7F800000 : i32
  %bits = arith.bitcast %scale : f32 to i32
  %raised = arith.addi %bits, %fraction : i32
  %power = arith.andi %raised, %exponent : i32
  %coarse = arith.bitcast %power : i32 to f32
  return %coarse : f32
}

func.func private @pick(%number: f32, %limit: f32, %if_beyond: f32, %otherwise: f32) -> f32 {
  %size = math.absf %number : f32
  %is_beyond = arith.cmpf ogt, %size, %limit : f32
  %picked = arith.select %is_beyond, %if_beyond, %otherwise : f32
  return %picked : f32
}

// One step of the online softmax, in powers of 2. Gives the weights, each row's new maximum and
// sum, and the factor by which all that was added so far must shrink.
func.func private @softmax(%scores: !acc, %scale: f32, %max: !rows, %sum: !rows) -> (!acc, !rows, !rows, !rows) {
  %huge = arith.constant #huge
  %coarse = call @coarsen(%scale) : (f32) -> f32
  %huge_score = arith.divf %huge, %coarse : f32
  %largest = lane.acc_reduce maxnumf %scores over n : !acc -> !rows
  %new_max = lane.acc_map %max, %largest : (!rows, !rows) -> !rows {
  ^bb0(%old: f32, %score: f32, %i: index, %j: index):
    %factor = func.call @pick(%score, %huge_score, %coarse, %scale) : !pick
    %scaled = arith.mulf %score, %factor : f32
    %new = arith.maxnumf %old, %scaled : f32
    lane.yield %new : f32
  }
  %factors = lane.acc_map %new_max : (!rows) -> !rows {
  ^bb0(%top: f32, %i: index, %j: index):
    %factor = func.call @pick(%top, %huge, %coarse, %scale) : !pick
    lane.yield %factor : f32
  }
  %weights = lane.acc_map %scores, %factors, %new_max : (!acc, !rows, !rows) -> !acc {
  ^bb0(%score: f32, %factor: f32, %top: f32, %i: index, %j: index):
    %less = arith.negf %top : f32
    %exponent = math.fma %score, %factor, %less : f32
    %weight = math.exp2 %exponent fastmath<afn> : f32
    lane.yield %weight : f32
  }
  %fade = lane.acc_map %max, %new_max : (!rows, !rows) -> !rows {
  ^bb0(%old: f32, %new: f32, %i: index, %j: index):
    %drop = arith.subf %old, %new : f32
    %factor = math.exp2 %drop fastmath<afn> : f32
    lane.yield %factor : f32
  }
  %added = lane.acc_reduce add %weights over n : !acc -> !rows
  %new_sum = lane.acc_map %sum, %fade, %added : (!rows, !rows, !rows) -> !rows {
  ^bb0(%old: f32, %factor: f32, %more: f32, %i: index, %j: index):
    %new = math.fma %old, %factor, %more : f32
    lane.yield %new : f32
  }
  return %weights, %new_max, %new_sum, %fade : !acc, !rows, !rows, !rows
}

func.func private @narrow(%wide: !acc) -> !weights {
  %narrow = lane.acc_map %wide : (!acc) -> !weights {
  ^bb0(%weight: f32, %i: index, %j: index):
    %rounded = arith.truncf %weight : f32 to !in
    lane.yield %rounded : !in
  }
  return %narrow : !weights
}

// Takes the queries of %tq through %steps tiles of keys and values, from the key %start on. Gives
// the result, and each row's maximum and sum.
func.func private @attend(%tq: !tile, %ks: !ring, %vs: !ring, %start: index, %steps: index, %horizon: index,
                          %end: index, %h: index, %extra: !extra, %bm: index, %bn: index, %d: index)
    -> (!acc, !rows, !rows) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %lowest = arith.constant -3.40282347e38 : f32
  %log2e = arith.constant 1.44269504 : f32
  %whole = arith.index_cast %d : index to i32
  %size = arith.sitofp %whole : i32 to f32
  %root = math.sqrt %size : f32
  %scale = arith.divf %log2e, %root : f32
  %no_scores = lane.acc_splat %zero [%bm, %bn] : !acc
  %no_result = lane.acc_splat %zero [%bm, %d] : !acc
  %no_max = lane.acc_splat %lowest [%bm] : !rows
  %no_sum = lane.acc_splat %zero [%bm] : !rows

  %k0 = lane.ring_wait %ks : !ring
  %started = lane.mma %tq, %k0, %no_scores : !tile, !tile, !acc
  %raw0 = lane.mma_wait %started pending 0 : !acc
  %s0:2 = call @score(%raw0, %scale, %h, %start, %horizon, %bm, %extra) : !score
  %seen0 = call @mask(%s0#0, %start, %bn, %horizon, %end) : (!acc, index, index, index, index) -> !acc
  %first:4 = call @softmax(%seen0, %s0#1, %no_max, %no_sum) : (!acc, f32, !rows, !rows) -> (!acc, !rows, !rows, !rows)
  %p0 = call @narrow(%first#0) : (!acc) -> !weights

  // Each step multiplies the values of the step before, while it takes its own softmax.
  %all:4 = scf.for %step = %c1 to %steps step %c1
      iter_args(%p = %p0, %max = %first#1, %sum = %first#2, %o = %no_result) -> (!weights, !rows, !rows, !acc) {
    %tp = lane.acc_to_tile %p : !weights -> !tile
    %tk = lane.ring_wait %ks : !ring
    %products:2 = lane.in_turn -> !acc, !acc {
      %qk = lane.mma %tq, %tk, %no_scores : !tile, !tile, !acc
      %tv = lane.ring_wait %vs : !ring
      %pv = lane.mma %tp, %tv, %o {transpose_b = #transposed} : !tile, !tile, !acc
      lane.yield %qk, %pv : !acc, !acc
    }
    %raw = lane.mma_wait %products#0 pending 1 : !acc
    %skipped = arith.muli %step, %bn : index
    %key = arith.addi %start, %skipped : index
    %s:2 = func.call @score(%raw, %scale, %h, %key, %horizon, %bm, %extra) : !score
    %seen = func.call @mask(%s#0, %key, %bn, %horizon, %end) : (!acc, index, index, index, index) -> !acc
    %next:4 = func.call @softmax(%seen, %s#1, %max, %sum) : (!acc, f32, !rows, !rows) -> (!acc, !rows, !rows, !rows)
    %added = lane.mma_wait %products#1 pending 0 : !acc
    %fade = lane.acc_broadcast %next#3 [%bm, %d] : !rows -> !acc
    %faded = lane.acc_elementwise mulf %added, %fade : (!acc, !acc) -> !acc
    %next_p = func.call @narrow(%next#0) : (!acc) -> !weights
    scf.yield %next_p, %next#1, %next#2, %faded : !weights, !rows, !rows, !acc
  }
  %tp = lane.acc_to_tile %all#0 : !weights -> !tile
  %tv = lane.ring_wait %vs : !ring
  %last = lane.mma %tp, %tv, %all#3 {transpose_b = #transposed} : !tile, !tile, !acc
  %o = lane.mma_wait %last pending 0 : !acc

  // A query that sees no key gives zeros.
  %result = lane.acc_map %o, %all#2 : (!acc, !rows) -> !acc {
  ^bb0(%value: f32, %sum: f32, %i: index, %j: index):
    %is_empty = arith.cmpf oeq, %sum, %zero : f32
    %divisor = arith.select %is_empty, %one, %sum : f32
    %share = arith.divf %one, %divisor fastmath<afn> : f32
    %mean = arith.mulf %value, %share : f32
    lane.yield %mean : f32
  }
  // A huge maximum gets the true factor in place of the coarse one.
  %huge = arith.constant #huge
  %coarse = call @coarsen(%s0#1) : (f32) -> f32
  %ratio = arith.divf %s0#1, %coarse : f32
  %max = lane.acc_map %all#1 : (!rows) -> !rows {
  ^bb0(%top: f32, %i: index, %j: index):
    %factor = func.call @pick(%top, %huge, %ratio, %one) : !pick
    %true = arith.mulf %top, %factor : f32
    lane.yield %true : f32
  }
  return %result, %max, %all#2 : !acc, !rows, !rows
}

//===--- What variants replace ----------------------------------------------------------------===//

// Changes the scores of head %h, and the factor that makes them exponents.
func.func private @score(%raw: !acc, %scale: f32, %h: index, %key: index, %horizon: index, %bm: index,
                         %extra: !extra) -> (!acc, f32) {
  return %raw, %scale : !acc, f32
}

// The first key that a block of queries needs, and how many keys its sequence has.
func.func private @span(%k: !view, %b: index, %query: index, %queries: index, %extra: !extra) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %keys = memref.dim %k, %c2 : !view
  return %c0, %keys : index, index
}

// Where a key of sequence %b is, along the first and the third dimension.
func.func private @locate(%b: index, %key: index, %extra: !extra) -> (index, index) {
  return %b, %key : index, index
}

func.func private @finish(%max: !rows, %sum: !rows, %b: index, %h: index, %query: index, %bm: index, %extra: !extra) {
  return
}

// The part of an argument that this workgroup works on.
func.func private @view(%all: !heads, %extra: !extra) -> !view {
  %view = memref.cast %all : !heads to !view
  return %view : !view
}

//===--- The schedule -------------------------------------------------------------------------===//

// The queries and keys of a tile, and the stages of a ring, for the head size %d.
func.func private @tiles(%d: index) -> (index, index, index) {
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %is_large_chip = lane.target_is feature "multicast"
  %cp_async = lane.target_is feature "cp_async"
  %is_small = arith.cmpi ule, %d, %c64 : index
  // The 128 threads of a chip with cp.async have registers for only so many queries.
  %by_registers = arith.select %cp_async, %c64, %c128 : index
  %has_room = arith.ori %is_large_chip, %is_small : i1
  %bm = arith.select %has_room, %c128, %by_registers : index
  %wmma = lane.target_is feature "wmma_wide"
  // The first chip with MFMA has none for bf16, and then needs room for the weights.
  %mfma = lane.target_is feature "mfma_cdna2"
  %is_roomy = arith.ori %cp_async, %wmma : i1
  %few = arith.select %mfma, %c32, %c16 : index
  %of_large = arith.select %is_roomy, %c64, %few : index
  %of_small = affine.min affine_map<(keys) -> (64, keys * 2)>(%of_large)
  %of_others = arith.select %is_small, %of_small, %of_large : index
  %bn = arith.select %is_large_chip, %c128, %of_others : index
  %memory = lane.workgroup_memory_limit
  %stages = affine.min affine_map<(bytes) -> (2, bytes floordiv 32768)>(%memory)
  return %bm, %bn, %stages : index, index, index
}

// GPUs divide 64-bit numbers in a subroutine.
func.func private @divide(%a: index, %b: index) -> (index, index) {
  %x = arith.index_castui %a : index to i32
  %y = arith.index_castui %b : index to i32
  %q = arith.divui %x, %y : i32
  %r = arith.remui %x, %y : i32
  %quotient = arith.index_castui %q : i32 to index
  %rest = arith.index_castui %r : i32 to index
  return %quotient, %rest : index, index
}

func.func private @stream(%ring: !ring, %b: index, %g: index, %start: index, %steps: index, %bn: index,
                          %extra: !extra) -> !ring {
  %tiles = lane.ring_stream %steps of %ring : !ring {
  ^bb0(%step: index):
    %c0 = arith.constant 0 : index
    %skipped = arith.muli %step, %bn : index
    %key = arith.addi %start, %skipped : index
    %at:2 = func.call @locate(%b, %key, %extra) : (index, index, !extra) -> (index, index)
    lane.yield %at#0, %g, %at#1, %c0 : index, index, index, index
  }
  return %tiles : !ring
}

// On Hopper and Blackwell, which alone have multicast, each multiprocessor has one workgroup, which stays for many tasks.
func.func private @may_stay() -> i1 {
  %is_large_chip = lane.target_is feature "multicast"
  return %is_large_chip : i1
}

func.func private @kernel(%all_q: !heads, %all_k: !heads, %all_v: !heads, %all_out: !heads, %causal: i1,
                          %extra: !extra, %d: index, %at_least: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %q = call @view(%all_q, %extra) : (!heads, !extra) -> !view
  %k = call @view(%all_k, %extra) : (!heads, !extra) -> !view
  %v = call @view(%all_v, %extra) : (!heads, !extra) -> !view
  %out = call @view(%all_out, %extra) : (!heads, !extra) -> !view
  %usual, %bn, %stages = call @tiles(%d) : (index) -> (index, index, index)
  %bm = arith.maxui %usual, %at_least : index
  %dq = lane.descriptor %q tile [%bm, %d] : !view -> !source
  %dk = lane.descriptor %k tile [%bn, %d] : !view -> !source
  %dv = lane.descriptor %v tile [%bn, %d] : !view -> !source
  %dout = lane.descriptor %out tile [%bm, %d] : !view -> !source
  %q_ring = lane.ring %c1 of %dq : !source
  %k_ring = lane.ring %stages of %dk : !source
  %v_ring = lane.ring %stages of %dv : !source

  %batch = memref.dim %q, %c0 : !view
  %heads = memref.dim %q, %c1 : !view
  %queries = memref.dim %q, %c2 : !view
  %groups = memref.dim %k, %c1 : !view
  %sharers:2 = call @divide(%heads, %groups) : (index, index) -> (index, index)
  %blocks = arith.ceildivui %queries, %bm : index
  %all_heads = arith.muli %batch, %heads : index
  %all_blocks = arith.muli %all_heads, %blocks : index
  // Under a causal mask, a workgroup that stays for several blocks of queries takes them in pairs,
  // one from the end and one from the start. All pairs then take equally long.
  %workgroup = gpu.block_id x
  %workgroups = gpu.grid_dim x
  %may_stay = call @may_stay() : () -> i1
  %are_few = arith.cmpi ult, %workgroups, %all_blocks : index
  %stays = arith.andi %are_few, %may_stay : i1
  %takes_pairs = arith.andi %stays, %causal : i1
  %pairs = arith.ceildivui %blocks, %c2 : index
  %per_head = arith.select %takes_pairs, %pairs, %blocks : index
  %tasks = arith.muli %all_heads, %per_head : index
  %left = arith.subi %tasks, %workgroup : index
  %end = arith.select %may_stay, %left, %c1 : index
  %stride = arith.select %may_stay, %workgroups, %c1 : index
  scf.for %round = %c0 to %end step %stride {
    %task = arith.addi %workgroup, %round : index
    %head, %place = func.call @divide(%task, %per_head) : (index, index) -> (index, index)
    // An odd block has no partner, so the order turns, lest it always fall to one workgroup.
    %first = arith.subi %task, %place : index
    %turn:2 = func.call @divide(%first, %workgroups) : (index, index) -> (index, index)
    %turned = arith.addi %place, %turn#0 : index
    %shifted = arith.select %takes_pairs, %turned, %place : index
    %laps, %early = func.call @divide(%shifted, %per_head) : (index, index) -> (index, index)
    %b, %h = func.call @divide(%head, %heads) : (index, index) -> (index, index)
    %g:2 = func.call @divide(%h, %sharers#0) : (index, index) -> (index, index)
    %late = affine.apply affine_map<(blocks, early) -> (blocks - 1 - early)>(%blocks, %early)
    %is_other = arith.cmpi uge, %late, %per_head : index
    %has_pair = arith.andi %is_other, %may_stay : i1
    %parts = arith.select %has_pair, %c2, %c1 : index
    scf.for %part = %c0 to %parts step %c1 {
      %is_late = arith.cmpi eq, %part, %c0 : index
      %block = arith.select %is_late, %late, %early : index
      %query = arith.muli %block, %bm : index
      %start, %keys = func.call @span(%k, %b, %query, %queries, %extra) : (!view, index, index, index, !extra) -> (index, index)
      %aligned = affine.apply affine_map<(query, keys, queries) -> (query + keys - queries)>(%query, %keys, %queries)
      %horizon = arith.select %causal, %aligned, %keys : index
      %reach = affine.min affine_map<(horizon, bm, keys, start) -> (horizon + bm - start, keys - start)>(%horizon, %bm, %keys, %start)
      %some = arith.maxsi %reach, %c1 : index
      %steps = arith.ceildivui %some, %bn : index

      %qs = lane.ring_stream %c1 of %q_ring : !ring {
      ^bb0(%step: index):
        lane.yield %b, %h, %query, %c0 : index, index, index, index
      }
      %ks = func.call @stream(%k_ring, %b, %g#0, %start, %steps, %bn, %extra) : !stream
      %vs = func.call @stream(%v_ring, %b, %g#0, %start, %steps, %bn, %extra) : !stream
      %tq = lane.ring_wait %qs : !ring
      %result, %max, %sum = func.call @attend(%tq, %ks, %vs, %start, %steps, %horizon, %keys, %h, %extra, %bm, %bn, %d) : !attend
      lane.acc_store %result, %dout(%b, %h, %query, %c0) : !acc, !source
      func.call @finish(%max, %sum, %b, %h, %query, %bm, %extra) : (!rows, !rows, index, index, index, index, !extra) -> ()
    }
  }
  return
}

func.func private @workgroups(%tasks: index) -> index {
  %may_stay = call @may_stay() : () -> i1
  %multiprocessors = lane.multiprocessors
  %most = arith.select %may_stay, %multiprocessors, %tasks : index
  %workgroups = arith.minui %most, %tasks : index
  return %workgroups : index
}

// The workgroups along x share the blocks of one view. There is a view for each along y.
func.func private @grid(%q: !heads, %bm: index, %extra: !extra) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %batch = memref.dim %q, %c0 : !heads
  %heads = memref.dim %q, %c1 : !heads
  %queries = memref.dim %q, %c2 : !heads
  %all_heads = arith.muli %batch, %heads : index
  %blocks = arith.ceildivui %queries, %bm : index
  %all_blocks = arith.muli %all_heads, %blocks : index
  %workgroups = call @workgroups(%all_blocks) : (index) -> index
  return %workgroups, %c1 : index, index
}

func.func private @agree(%a: !heads, %b: !heads, %dimension: index) -> i1 {
  %of_a = memref.dim %a, %dimension : !heads
  %of_b = memref.dim %b, %dimension : !heads
  %agree = arith.cmpi eq, %of_a, %of_b : index
  return %agree : i1
}

func.func private @check_shapes(%q: !heads, %k: !heads, %v: !heads, %out: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  scf.for %dimension = %c0 to %c4 step %c1 {
    %fits_q = func.call @agree(%q, %out, %dimension) : !agree
    cf.assert %fits_q, "out must have the shape of q"
    %fits_k = func.call @agree(%k, %v, %dimension) : !agree
    cf.assert %fits_k, "v must have the shape of k"
  }
  %same_size = call @agree(%q, %k, %c3) : !agree
  cf.assert %same_size, "k must have the head size of q"
  return
}

// The entry points call this, since a variant may find the keys of a sequence in another way.
func.func private @check_batch(%q: !heads, %k: !heads) {
  %c0 = arith.constant 0 : index
  %same_batch = call @agree(%q, %k, %c0) : !agree
  cf.assert %same_batch, "k must have the batch size of q"
  return
}

func.func private @launch(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %causal: i1, %extra: !extra) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c128 = arith.constant 128 : index
  %c192 = arith.constant 192 : index
  %c256 = arith.constant 256 : index
  %c384 = arith.constant 384 : index
  %small = arith.constant #small
  %large = arith.constant #large
  %is_large_chip = lane.target_is feature "multicast"
  %cp_async = lane.target_is feature "cp_async"
  %few = arith.select %cp_async, %c128, %c256 : index
  %threads = arith.select %is_large_chip, %c256, %few : index
  call @check_shapes(%q, %k, %v, %out) : (!heads, !heads, !heads, !heads) -> ()
  %d = memref.dim %q, %c3 : !heads
  %is_small = arith.cmpi eq, %d, %small : index
  %is_large = arith.cmpi eq, %d, %large : index
  %is_known = arith.ori %is_small, %is_large : i1
  cf.assert %is_known, "the head size must be one of the two that this program was compiled for"
  %heads = memref.dim %q, %c1 : !heads
  %groups = memref.dim %k, %c1 : !heads
  %some = arith.maxui %groups, %c1 : index
  %sharers = arith.divui %heads, %some : index
  %shared = arith.muli %sharers, %groups : index
  %divides = arith.cmpi eq, %shared, %heads : index
  cf.assert %divides, "the number of key heads must divide that of the query heads"

  // Three groups that take turns on small heads are a sixth faster than two. But their taller tile
  // wastes more past the last query, and at the edge of a mask.
  %queries = memref.dim %q, %c2 : !heads
  %edge = arith.select %causal, %c384, %c1 : index
  %gain = affine.apply affine_map<(n, edge) -> (n ceildiv 128 * 148 - n ceildiv 192 * 192 - edge)>(%queries, %edge)
  %pays = arith.cmpi sge, %gain, %c1 : index
  %wants_tall = arith.andi %is_small, %pays : i1
  %wgmma = lane.target_is feature "wgmma"
  %is_tall = arith.andi %wants_tall, %wgmma : i1
  %tiles:3 = call @tiles(%d) : (index) -> (index, index, index)
  %bm = arith.select %is_tall, %c192, %tiles#0 : index
  %grid:2 = call @grid(%q, %bm, %extra) : (!heads, index, !extra) -> (index, index)
  scf.if %is_tall {
    gpu.launch blocks(%x, %y, %z) in (%gx = %grid#0, %gy = %grid#1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %c384, %sy = %c1, %sz = %c1) module(@kernels) function(@tall) {
      func.call @kernel(%q, %k, %v, %out, %causal, %extra, %small, %c192) : !kernel
      gpu.terminator
    }
  } else {
    scf.if %is_small {
      gpu.launch blocks(%x, %y, %z) in (%gx = %grid#0, %gy = %grid#1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@small) {
        func.call @kernel(%q, %k, %v, %out, %causal, %extra, %small, %c1) : !kernel
        gpu.terminator
      }
    } else {
      gpu.launch blocks(%x, %y, %z) in (%gx = %grid#0, %gy = %grid#1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@large) {
        func.call @kernel(%q, %k, %v, %out, %causal, %extra, %large, %c1) : !kernel
        gpu.terminator
      }
    }
  }
  return
}

func.func @attention(%q: !heads, %k: !heads, %v: !heads, %out: !heads) {
  %causal = arith.constant false
  %none = arith.constant 0 : index
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %none) : !launch
  return
}

// Query i sees the keys up to i + T - S.
func.func @attention_causal(%q: !heads, %k: !heads, %v: !heads, %out: !heads) {
  %causal = arith.constant true
  %none = arith.constant 0 : index
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %none) : !launch
  return
}
