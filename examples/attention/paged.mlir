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
// a NaN. But a load gives zeros past the edge of its view. So this view is [pages, ends, 128, D]: it
// has the 128 keys before each place in a page, and a tile is read from those before its own end.
func.func private @arrange(%keys: !view) -> !view {
  %c128 = arith.constant 128 : index
  %base, %offset, %sizes:4, %strides:4 = memref.extract_strided_metadata %keys
      : !view -> memref<!in>, index, index, index, index, index, index, index, index, index
  %ends = affine.apply affine_map<(groups) -> (groups * 128 + 1)>(%sizes#1)
  %before = affine.apply affine_map<(offset, d) -> (offset - d * 128)>(%offset, %strides#2)
  %view = memref.reinterpret_cast %base to offset: [%before], sizes: [%sizes#0, %ends, %c128, %sizes#3],
      strides: [%strides#0, %strides#2, %strides#2, 1] : memref<!in> to !view
  return %view : !view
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
    %filled = affine.min affine_map<(end, key, within) -> (128, end - key + within)>(%end, %key, %within)
    %place = affine.apply affine_map<(g, filled) -> (g * 128 + filled)>(%g, %filled)
    %first = affine.apply affine_map<(filled, within) -> (128 - filled + within)>(%filled, %within)
    lane.yield %page, %place, %first, %c0 : index, index, index, index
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
