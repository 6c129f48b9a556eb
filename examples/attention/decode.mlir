// Decoding: one query for each head, and a long cache. q and out are [B, G, H/G, 128], so that the
// queries that share a key head are the rows of one tile; H/G is at most 16.
//
// The keys are split among workgroups. Each leaves its own result in %parts [B*G, P, H/G, 128], and
// its maximum in %logs [B*G, P, H/G, 1]. Added to a large maximum, the logarithm of a sum would be
// lost, so the part after the last holds the sums, one in each column.
// A second kernel weighs them in a fixed order, so results repeat bit for bit. With one split,
// the first kernel writes the result itself.

!parts = memref<?x?x?x128xf32>
!logs = memref<?x?x?x1xf32>
!part = !lane.descriptor<?x128xf32>
!column = !lane.descriptor<?x1xf32>

func.func private @decode_parts(%q: !heads, %k: !heads, %v: !heads, %parts: !parts, %logs: !logs,
                                %out: !heads, %splits: index, %per_split: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %d = arith.constant 128 : index
  // Memory sets the pace, so the rows that wgmma needs beyond the queries cost nothing.
  %wgmma = lane.target_is feature "wgmma"
  %bm = arith.select %wgmma, %c64, %c16 : index
  %memory = lane.workgroup_memory_limit
  // More loads in flight than these only delay the first result.
  %bn = affine.min affine_map<(bytes) -> (64, bytes floordiv 49152 * 32)>(%memory)
  %stages = arith.constant 2 : index
  %dq = lane.descriptor %q tile [%bm, %d] : !heads -> !source
  %dk = lane.descriptor %k tile [%bn, %d] : !heads -> !source
  %dv = lane.descriptor %v tile [%bn, %d] : !heads -> !source
  %dparts = lane.descriptor %parts tile [%bm] : !parts -> !part
  %dlogs = lane.descriptor %logs tile [%bm] : !logs -> !column
  %dsums = lane.descriptor %parts tile [%bm] : !parts -> !column
  %dout = lane.descriptor %out tile [%bm, %d] : !heads -> !source
  %q_ring = lane.ring %c1 of %dq : !source
  %k_ring = lane.ring %stages of %dk : !source
  %v_ring = lane.ring %stages of %dv : !source

  %all_heads = memref.dim %parts, %c0 : !parts
  %groups = memref.dim %k, %c1 : !heads
  %keys = memref.dim %k, %c2 : !heads
  %tasks = arith.muli %all_heads, %splits : index
  %workgroup = gpu.block_id x
  %workgroups = gpu.grid_dim x
  scf.for %task = %workgroup to %tasks step %workgroups {
    %head, %split = func.call @divide(%task, %splits) : (index, index) -> (index, index)
    %b, %g = func.call @divide(%head, %groups) : (index, index) -> (index, index)
    %start = arith.muli %split, %per_split : index
    %end = affine.min affine_map<(start, per_split, keys) -> (start + per_split, keys)>(%start, %per_split, %keys)
    %some = affine.max affine_map<(start, end) -> (end - start, 1)>(%start, %end)
    %steps = arith.ceildivui %some, %bn : index
    %ks = func.call @stream(%k_ring, %b, %g, %start, %steps, %bn, %c0) : !stream
    %vs = func.call @stream(%v_ring, %b, %g, %start, %steps, %bn, %c0) : !stream
    %qs = func.call @stream(%q_ring, %b, %g, %c0, %c1, %bm, %c0) : !stream
    %tq = lane.ring_wait %qs : !ring
    %result, %max, %sum = func.call @attend(%tq, %ks, %vs, %start, %steps, %end, %end, %g, %c0, %bm, %bn, %d) : !attend
    %is_whole = arith.cmpi eq, %splits, %c1 : index
    scf.if %is_whole {
      lane.acc_store %result, %dout(%b, %g, %c0, %c0) : !acc, !source
    } else {
      lane.acc_store %result, %dparts(%head, %split, %c0, %c0) : !acc, !part
      lane.acc_store %max, %dlogs(%head, %split, %c0, %c0) : !rows, !column
      lane.acc_store %sum, %dsums(%head, %splits, %c0, %split) : !rows, !column
    }
  }
  return
}

// Gives element %x of one query's result. Lane s of each 32 weighs split s.
func.func private @merge(%parts: !parts, %logs: !logs, %splits: index, %head: index, %row: index, %x: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 1.0e-30 : f32
  %lane = affine.apply affine_map<(x) -> (x mod 32)>(%x)
  %exists = arith.cmpi ult, %lane, %splits : index
  %own = arith.select %exists, %lane, %c0 : index
  %max = memref.load %logs[%head, %own, %row, %c0] : !logs
  %added = memref.load %parts[%head, %splits, %row, %own] : !parts
  %top = lane.reduce maxnumf %max cluster(size = 32) : f32
  %below = arith.subf %max, %top : f32
  %power = math.exp2 %below : f32
  %faded = arith.mulf %power, %added : f32
  %weight = arith.select %exists, %faded, %zero : f32
  %total = lane.reduce add %weight cluster(size = 32) : f32
  // A loop of constant length is unrolled, so that all its loads are in flight at once.
  %sum = scf.for %split = %c0 to %c32 step %c1 iter_args(%so_far = %zero) -> f32 {
    %from = arith.index_cast %split : index to i32
    %its, %valid = lane.shuffle idx %weight, %from cluster(size = 32) : f32
    %there = affine.min affine_map<(split, splits) -> (split, splits - 1)>(%split, %splits)
    %part = memref.load %parts[%head, %there, %row, %x] : !parts
    %more = math.fma %part, %its, %so_far : f32
    %counts = arith.cmpi ult, %split, %splits : index
    %next = arith.select %counts, %more, %so_far : f32
    scf.yield %next : f32
  }
  %divisor = arith.maxnumf %total, %least : f32
  %mean = arith.divf %sum, %divisor : f32
  return %mean : f32
}

// The fewest splits, up to %most, that keep nine tenths of the workgroups busy in all rounds.
func.func private @count_splits(%all_heads: index, %most: index) -> index {
  %c1 = arith.constant 1 : index
  %plenty = arith.constant 512 : index
  %workgroups = call @workgroups(%plenty) : (index) -> index
  %splits = scf.while (%tried = %c1) : (index) -> index {
    %tasks = arith.muli %all_heads, %tried : index
    %rounds = arith.ceildivui %tasks, %workgroups : index
    %places = arith.muli %rounds, %workgroups : index
    %enough = affine.apply affine_map<(places) -> (places * 9 floordiv 10)>(%places)
    %is_idle = arith.cmpi ult, %tasks, %enough : index
    %may_grow = arith.cmpi ult, %tried, %most : index
    %goes_on = arith.andi %is_idle, %may_grow : i1
    scf.condition(%goes_on) %tried : index
  } do {
  ^bb0(%tried: index):
    %next = arith.addi %tried, %c1 : index
    scf.yield %next : index
  }
  return %splits : index
}

func.func private @check_room(%q: !heads, %k: !heads, %parts: !parts, %logs: !logs) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c128 = arith.constant 128 : index
  %same_groups = call @agree(%q, %k, %c1) : !agree
  cf.assert %same_groups, "q must be [B, G, H/G, 128], where k is [B, G, T, 128]"
  %d = memref.dim %q, %c3 : !heads
  %is_known = arith.cmpi eq, %d, %c128 : index
  cf.assert %is_known, "the head size must be 128"
  %batch = memref.dim %q, %c0 : !heads
  %groups = memref.dim %q, %c1 : !heads
  %rows = memref.dim %q, %c2 : !heads
  %all_heads = arith.muli %batch, %groups : index
  %its_heads = memref.dim %parts, %c0 : !parts
  %its_rows = memref.dim %parts, %c2 : !parts
  %same_heads = arith.cmpi eq, %its_heads, %all_heads : index
  %same_rows = arith.cmpi eq, %its_rows, %rows : index
  %fits = arith.andi %same_heads, %same_rows : i1
  cf.assert %fits, "parts must be [B * G, P, H/G, 128], where q is [B, G, H/G, 128]"
  scf.for %dimension = %c0 to %c3 step %c1 {
    %wanted = memref.dim %parts, %dimension : !parts
    %size = memref.dim %logs, %dimension : !logs
    %agrees = arith.cmpi eq, %size, %wanted : index
    cf.assert %agrees, "logs must have the first three sizes of parts"
  }
  return
}

func.func @decode(%q: !heads, %k: !heads, %v: !heads, %parts: !parts, %logs: !logs, %out: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  call @check_shapes(%q, %k, %v, %out) : (!heads, !heads, !heads, !heads) -> ()
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @check_room(%q, %k, %parts, %logs) : (!heads, !heads, !parts, !logs) -> ()
  %all_heads = memref.dim %parts, %c0 : !parts
  %room = memref.dim %parts, %c1 : !parts
  %rows = memref.dim %q, %c2 : !heads
  %groups = memref.dim %k, %c1 : !heads
  %keys = memref.dim %k, %c2 : !heads
  %c16 = arith.constant 16 : index
  %fits = arith.cmpi ule, %rows, %c16 : index
  cf.assert %fits, "at most 16 query heads may share a key head"
  %most = affine.min affine_map<(room, keys) -> (32, room - 1, 1 + keys floordiv 256)>(%room, %keys)
  %splits = call @count_splits(%all_heads, %most) : (index, index) -> index
  %share = arith.ceildivui %keys, %splits : index
  %per_split = affine.apply affine_map<(share) -> (share ceildiv 64 * 64)>(%share)
  %tasks = arith.muli %all_heads, %splits : index
  %workgroups = call @workgroups(%tasks) : (index) -> index
  gpu.launch blocks(%x, %y, %z) in (%gx = %workgroups, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) module(@kernels) function(@parts) {
    func.call @decode_parts(%q, %k, %v, %parts, %logs, %out, %splits, %per_split)
        : (!heads, !heads, !heads, !parts, !logs, !heads, index, index) -> ()
    gpu.terminator
  }
  %is_split = arith.cmpi ugt, %splits, %c1 : index
  scf.if %is_split {
    gpu.launch blocks(%head, %row, %z) in (%gx = %all_heads, %gy = %rows, %gz = %c1)
               threads(%x, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) module(@kernels) function(@merged) {
      %mean = func.call @merge(%parts, %logs, %splits, %head, %row, %x) : (!parts, !logs, index, index, index, index) -> f32
      %rounded = arith.truncf %mean : f32 to !in
      %b, %g = func.call @divide(%head, %groups) : (index, index) -> (index, index)
      memref.store %rounded, %out[%b, %g, %row, %x] : !heads
      gpu.terminator
    }
  }
  return
}
