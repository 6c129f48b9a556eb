// Causal attention over a paged cache. k and v are [pages, G, 128, D]. Row b of %table has the
// length of sequence b, and then its pages.

!extra = memref<?x?xi32>

func.func private @span(%k: !view, %b: index, %query: index, %queries: index, %table: !extra) -> (index, index) {
  %c0 = arith.constant 0 : index
  %length = memref.load %table[%b, %c0] : !extra
  %keys = arith.index_cast %length : i32 to index
  return %c0, %keys : index, index
}

func.func private @locate(%b: index, %key: index, %table: !extra) -> (index, index) {
  %entry = affine.apply affine_map<(key) -> (1 + key floordiv 128)>(%key)
  %within = affine.apply affine_map<(key) -> (key mod 128)>(%key)
  %number = memref.load %table[%b, %entry] : !extra
  %page = arith.index_cast %number : i32 to index
  return %page, %within : index, index
}

// Past the end of its sequence, a page may hold anything, and even a weight of zero would not hide
// a NaN. So the last tile moves back by this many keys, and ends where the sequence does. Before the
// start of a page, a load gives zeros.
func.func private @overhang(%key: index, %bn: index, %end: index) -> index {
  %over = affine.max affine_map<(key, bn, end) -> (0, key + bn - end)>(%key, %bn, %end)
  return %over : index
}

// Also hides the keys that a tile has only because it moved back.
func.func private @mask(%scores: !acc, %key: index, %bn: index, %horizon: index, %end: index) -> !acc {
  %over = call @overhang(%key, %bn, %end) : (index, index, index) -> index
  %diagonal = affine.apply affine_map<(horizon, key, over) -> (horizon - key + over)>(%horizon, %key, %over)
  %whole = affine.min affine_map<(horizon, key, end) -> (horizon - key + 1, end - key)>(%horizon, %key, %end)
  %is_cut = arith.cmpi slt, %whole, %bn : index
  %seen = scf.if %is_cut -> !acc {
    %masked = lane.acc_map %scores : (!acc) -> !acc {
    ^bb0(%score: f32, %i: index, %j: index):
      %own = arith.addi %diagonal, %i : index
      %is_past = arith.cmpi sle, %j, %own : index
      %is_new = arith.cmpi sge, %j, %over : index
      %is_seen = arith.andi %is_past, %is_new : i1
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

func.func private @stream(%ring: !ring, %b: index, %g: index, %start: index, %steps: index, %bn: index,
                          %table: !extra) -> !ring {
  %c0 = arith.constant 0 : index
  %length = memref.load %table[%b, %c0] : !extra
  %end = arith.index_cast %length : i32 to index
  %tiles = lane.ring_stream %steps of %ring : !ring {
  ^bb0(%step: index):
    %skipped = arith.muli %step, %bn : index
    %key = arith.addi %start, %skipped : index
    %page, %within = func.call @locate(%b, %key, %table) : (index, index, !extra) -> (index, index)
    %over = func.call @overhang(%key, %bn, %end) : (index, index, index) -> index
    %first = arith.subi %within, %over : index
    lane.yield %page, %g, %first, %c0 : index, index, index, index
  }
  return %tiles : !ring
}

func.func private @check_table(%q: !heads, %k: !heads, %table: !extra) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %keys = memref.dim %k, %c2 : !heads
  %is_page = arith.cmpi eq, %keys, %c128 : index
  cf.assert %is_page, "a page must have 128 keys"
  %batch = memref.dim %q, %c0 : !heads
  %rows = memref.dim %table, %c0 : !extra
  %same_batch = arith.cmpi eq, %rows, %batch : index
  cf.assert %same_batch, "the table must have one row for each sequence of q"
  %columns = memref.dim %table, %c1 : !extra
  %has_page = arith.cmpi uge, %columns, %c2 : index
  cf.assert %has_page, "a row of the table must have room for a length and at least one page"
  %pages = memref.dim %k, %c0 : !heads
  gpu.launch blocks(%b, %y, %z) in (%gx = %batch, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) module(@kernels) function(@checked) {
    %length = memref.load %table[%b, %c0] : !extra
    %end = arith.index_castui %length : i32 to index
    %used = arith.ceildivui %end, %c128 : index
    %has_room = arith.cmpi ult, %used, %columns : index
    cf.assert %has_room, "a sequence's length must be from 0 to 128 times the pages of its row"
    scf.for %own = %tx to %used step %c128 {
      %entry = arith.addi %own, %c1 : index
      %number = memref.load %table[%b, %entry] : !extra
      %page = arith.index_cast %number : i32 to index
      %exists = arith.cmpi ult, %page, %pages : index
      cf.assert %exists, "the table names a page that k does not have"
    }
    gpu.terminator
  }
  return
}

func.func @attention_paged(%q: !heads, %k: !heads, %v: !heads, %table: !extra, %out: !heads) {
  %causal = arith.constant true
  call @check_table(%q, %k, %table) : (!heads, !heads, !extra) -> ()
  call @launch(%q, %k, %v, %out, %causal, %table) : !launch
  return
}
