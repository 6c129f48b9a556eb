// out = softmax(Q K' / sqrt(D)) V, as FlashAttention computes it, on every chip. The scores never
// reach memory. q and out are [B,H,S,D], and k and v [B,G,T,D]; D is 64 or 128, and G divides H.
//
//   lane-run examples/attention.mlir --target gfx942 --entry attention_causal \
//       --arg q.npy --arg k.npy --arg v.npy --arg 1x4x100x64xf16 --out 3=out.npy

!in = f16
!heads = memref<?x?x?x?x!in>
// Sizes are left open, and settled for each head size and chip.
!source = !lane.descriptor<?x?x!in>
!tile = !lane.tile<?x?x!in>
!ring = !lane.ring<!tile>
!acc = !lane.acc<?x?xf32>
!rows = !lane.acc<?x1xf32>
#transposed = #lane.mat_transpose_mode<TRANSPOSE>
#product = affine_map<(a)[b] -> (a * b)>

// One step of the online softmax, over the keys from %key on. Row i sees the keys up to
// %horizon + i, and below %keys. Gives the weights, each row's new maximum and sum, and the
// factor by which all that was added so far must shrink.
func.func private @softmax(%raw: !acc, %max: !rows, %sum: !rows, %scale: f32, %key: index, %width: index,
                           %horizon: index, %keys: index) -> (!acc, !rows, !rows, !rows) {
  %diagonal = arith.subi %horizon, %key : index
  %edge = affine.apply affine_map<(keys, key) -> (keys - key - 1)>(%keys, %key)
  %nearest = arith.minsi %diagonal, %edge : index
  %last = affine.apply affine_map<(width) -> (width - 1)>(%width)
  %is_cut = arith.cmpi slt, %nearest, %last : index
  %scores = scf.if %is_cut -> !acc {
    %masked = lane.acc_map %raw : (!acc) -> !acc {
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
    scf.yield %raw : !acc
  }

  %largest = lane.acc_reduce maxnumf %scores over n : !acc -> !rows
  %new_max = lane.acc_map %max, %largest : (!rows, !rows) -> !rows {
  ^bb0(%old: f32, %score: f32, %i: index, %j: index):
    %scaled = arith.mulf %score, %scale : f32
    %new = arith.maxnumf %old, %scaled : f32
    lane.yield %new : f32
  }
  %weights = lane.acc_map %scores, %new_max : (!acc, !rows) -> !acc {
  ^bb0(%score: f32, %top: f32, %i: index, %j: index):
    %less = arith.negf %top : f32
    %exponent = math.fma %score, %scale, %less : f32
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

// The result for the %bm queries of %tq, from %steps tiles of %bn keys and values.
func.func private @attend(%tq: !tile, %ks: !ring, %vs: !ring, %steps: index, %horizon: index, %keys: index,
                          %bm: index, %bn: index, %d: index) -> !acc {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %lowest = arith.constant -1.0e30 : f32
  // The exponentials are to the base 2.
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
  %s0 = lane.mma_wait %started pending 0 : !acc
  %first:4 = call @softmax(%s0, %no_max, %no_sum, %scale, %c0, %bn, %horizon, %keys)
      : (!acc, !rows, !rows, f32, index, index, index, index) -> (!acc, !rows, !rows, !rows)

  // Each step multiplies the values of the step before, while it takes its own softmax.
  %all:4 = scf.for %step = %c1 to %steps step %c1
      iter_args(%p = %first#0, %max = %first#1, %sum = %first#2, %o = %no_result) -> (!acc, !rows, !rows, !acc) {
    %tp = lane.acc_to_tile %p : !acc -> !tile
    %tk = lane.ring_wait %ks : !ring
    %products:2 = lane.in_turn -> !acc, !acc {
      %qk = lane.mma %tq, %tk, %no_scores : !tile, !tile, !acc
      %tv = lane.ring_wait %vs : !ring
      %pv = lane.mma %tp, %tv, %o {transpose_b = #transposed} : !tile, !tile, !acc
      lane.yield %qk, %pv : !acc, !acc
    }
    %s = lane.mma_wait %products#0 pending 1 : !acc
    %key = arith.muli %step, %bn : index
    %next:4 = func.call @softmax(%s, %max, %sum, %scale, %key, %bn, %horizon, %keys)
        : (!acc, !rows, !rows, f32, index, index, index, index) -> (!acc, !rows, !rows, !rows)
    %added = lane.mma_wait %products#1 pending 0 : !acc
    %fade = lane.acc_broadcast %next#3 [%bm, %d] : !rows -> !acc
    %faded = lane.acc_elementwise mulf %added, %fade : (!acc, !acc) -> !acc
    scf.yield %next#0, %next#1, %next#2, %faded : !acc, !rows, !rows, !acc
  }
  %tp = lane.acc_to_tile %all#0 : !acc -> !tile
  %tv = lane.ring_wait %vs : !ring
  %last = lane.mma %tp, %tv, %all#3 {transpose_b = #transposed} : !tile, !tile, !acc
  %o = lane.mma_wait %last pending 0 : !acc

  // A query that sees no key gives zeros.
  %result = lane.acc_map %o, %all#2 : (!acc, !rows) -> !acc {
  ^bb0(%value: f32, %sum: f32, %i: index, %j: index):
    %is_empty = arith.cmpf oeq, %sum, %zero : f32
    %divisor = arith.select %is_empty, %one, %sum : f32
    %share = arith.divf %one, %divisor : f32
    %mean = arith.mulf %value, %share : f32
    lane.yield %mean : f32
  }
  return %result : !acc
}

// Query i sees the keys up to i + %shift. The workgroups share out `%per_head` tasks for each head.
func.func private @kernel(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %shift: index, %per_head: index,
                          %bm: index, %d: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %bn, %stages = call @key_tiles() : () -> (index, index)
  %dq = lane.descriptor %q tile [%bm, %d] : !heads -> !source
  %dk = lane.descriptor %k tile [%bn, %d] : !heads -> !source
  %dv = lane.descriptor %v tile [%bn, %d] : !heads -> !source
  %dout = lane.descriptor %out tile [%bm, %d] : !heads -> !source
  %q_ring = lane.ring %c1 of %dq : !source
  %k_ring = lane.ring %stages of %dk : !source
  %v_ring = lane.ring %stages of %dv : !source

  %batch = memref.dim %q, %c0 : !heads
  %heads = memref.dim %q, %c1 : !heads
  %queries = memref.dim %q, %c2 : !heads
  %groups = memref.dim %k, %c1 : !heads
  %keys = memref.dim %k, %c2 : !heads
  %sharers = arith.divui %heads, %groups : index
  %blocks = arith.ceildivui %queries, %bm : index
  %all_heads = arith.muli %batch, %heads : index
  %tasks = arith.muli %all_heads, %per_head : index
  %workgroup = gpu.block_id x
  %workgroups = gpu.grid_dim x
  scf.for %task = %workgroup to %tasks step %workgroups {
    %b, %h, %number = affine.delinearize_index %task into (%heads, %per_head) : index, index, index
    %g = arith.divui %h, %sharers : index
    // A task is a block of queries from the end, and with it, if there are fewer tasks than
    // blocks, one from the start. Such pairs take equally long under a causal mask.
    %late = affine.apply affine_map<(blocks, number) -> (blocks - 1 - number)>(%blocks, %number)
    %has_pair = arith.cmpi uge, %late, %per_head : index
    %parts = arith.select %has_pair, %c2, %c1 : index
    scf.for %part = %c0 to %parts step %c1 {
      %is_late = arith.cmpi eq, %part, %c0 : index
      %block = arith.select %is_late, %late, %number : index
      %query = arith.muli %block, %bm : index
      %horizon = arith.addi %query, %shift : index
      %reach = arith.addi %horizon, %bm : index
      %seen = arith.minsi %reach, %keys : index
      %some = arith.maxsi %seen, %c1 : index
      %steps = arith.ceildivui %some, %bn : index

      %qs = lane.ring_stream %c1 of %q_ring : !ring {
      ^bb0(%step: index):
        lane.yield %b, %h, %query, %c0 : index, index, index, index
      }
      %ks = func.call @stream(%k_ring, %steps, %bn, %b, %g) : (!ring, index, index, index, index) -> !ring
      %vs = func.call @stream(%v_ring, %steps, %bn, %b, %g) : (!ring, index, index, index, index) -> !ring
      %tq = lane.ring_wait %qs : !ring
      %result = func.call @attend(%tq, %ks, %vs, %steps, %horizon, %keys, %bm, %bn, %d)
          : (!tile, !ring, !ring, index, index, index, index, index, index) -> !acc
      lane.acc_store %result, %dout(%b, %h, %query, %c0) : !acc, !source
    }
  }
  return
}

func.func private @stream(%ring: !ring, %steps: index, %bn: index, %b: index, %g: index) -> !ring {
  %tiles = lane.ring_stream %steps of %ring : !ring {
  ^bb0(%step: index):
    %c0 = arith.constant 0 : index
    %key = arith.muli %step, %bn : index
    lane.yield %b, %g, %key, %c0 : index, index, index, index
  }
  return %tiles : !ring
}

// The keys of a tile, and the stages of a ring, that the chip has room for.
func.func private @key_tiles() -> (index, index) {
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %memory = lane.workgroup_memory_limit
  %enough = arith.constant 100000 : index
  %roomy = arith.cmpi uge, %memory, %enough : index
  %mfma = lane.target_is feature "mfma"
  %tma = lane.target_is feature "tma"
  %small = arith.select %mfma, %c32, %c16 : index
  %middling = arith.select %roomy, %c64, %small : index
  %bn = arith.select %tma, %c128, %middling : index
  %stages = affine.min affine_map<(bytes) -> (2, bytes floordiv 32768)>(%memory)
  return %bn, %stages : index, index
}

// With TMA, each multiprocessor has one workgroup, which stays for many tasks.
func.func private @share_out(%q: !heads, %bm: index) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %batch = memref.dim %q, %c0 : !heads
  %heads = memref.dim %q, %c1 : !heads
  %queries = memref.dim %q, %c2 : !heads
  %all_heads = arith.muli %batch, %heads : index
  %blocks = arith.ceildivui %queries, %bm : index
  %all_blocks = arith.muli %all_heads, %blocks : index
  %tma = lane.target_is feature "tma"
  %hopper = lane.target_is family "hopper"
  %on_h100 = arith.constant 132 : index
  %on_b200 = arith.constant 148 : index
  %multiprocessors = arith.select %hopper, %on_h100, %on_b200 : index
  %most = arith.select %tma, %multiprocessors, %all_blocks : index
  %stays = arith.cmpi ult, %most, %all_blocks : index
  %pairs = arith.ceildivui %blocks, %c2 : index
  %per_head = arith.select %stays, %pairs, %blocks : index
  %grid = arith.minui %most, %all_blocks : index
  return %grid, %per_head : index, index
}

func.func private @launch(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %shift: index) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %bm = arith.constant 128 : index
  %threads = arith.constant 256 : index
  %grid, %per_head = call @share_out(%q, %bm) : (!heads, index) -> (index, index)
  %d = memref.dim %q, %c3 : !heads
  scf.index_switch %d
  case 64 {
    gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
      %size = arith.constant 64 : index
      func.call @kernel(%q, %k, %v, %out, %shift, %per_head, %bm, %size)
          : (!heads, !heads, !heads, !heads, index, index, index, index) -> ()
      gpu.terminator
    }
    scf.yield
  }
  case 128 {
    gpu.launch blocks(%x, %y, %z) in (%gx = %grid, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
      %size = arith.constant 128 : index
      func.call @kernel(%q, %k, %v, %out, %shift, %per_head, %bm, %size)
          : (!heads, !heads, !heads, !heads, index, index, index, index) -> ()
      gpu.terminator
    }
    scf.yield
  }
  default {
    %false = arith.constant false
    cf.assert %false, "the head size must be 64 or 128"
  }
  return
}

func.func @attention(%q: !heads, %k: !heads, %v: !heads, %out: !heads) {
  %c2 = arith.constant 2 : index
  %keys = memref.dim %k, %c2 : !heads
  call @launch(%q, %k, %v, %out, %keys) : (!heads, !heads, !heads, !heads, index) -> ()
  return
}

func.func @attention_causal(%q: !heads, %k: !heads, %v: !heads, %out: !heads) {
  %c2 = arith.constant 2 : index
  %queries = memref.dim %q, %c2 : !heads
  %keys = memref.dim %k, %c2 : !heads
  %shift = arith.subi %keys, %queries : index
  call @launch(%q, %k, %v, %out, %shift) : (!heads, !heads, !heads, !heads, index) -> ()
  return
}
