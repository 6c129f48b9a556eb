// Causal attention within sequences of different lengths, which follow each other along S and T.
// B is 1, and sequence y runs from %starts[y] up to %starts[y + 1].

!extra = memref<?xi32>

func.func private @view(%all: !heads, %starts: !extra) -> !view {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = gpu.block_id y
  %bounds = vector.load %starts[%y] : !extra, vector<2xi32>
  %indices = arith.index_cast %bounds : vector<2xi32> to vector<2xindex>
  %start, %end = vector.to_elements %indices : vector<2xindex>
  %length = arith.subi %end, %start : index
  %heads = memref.dim %all, %c1 : !heads
  %d = memref.dim %all, %c3 : !heads
  %view = memref.subview %all[0, 0, %start, 0] [%c1, %heads, %length, %d] [1, 1, 1, 1] : !heads to !view
  return %view : !view
}

func.func private @may_stay() -> i1 {
  %always = arith.constant true
  return %always : i1
}

// Each head of each sequence gets two workgroups.
func.func private @grid(%q: !heads, %bm: index, %starts: !extra) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %heads = memref.dim %q, %c1 : !heads
  %bounds = memref.dim %starts, %c0 : !extra
  %workgroups = arith.addi %heads, %heads : index
  %sequences = arith.subi %bounds, %c1 : index
  return %workgroups, %sequences : index, index
}

func.func private @check_starts(%q: !heads, %k: !heads, %starts: !extra) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %batch = memref.dim %q, %c0 : !heads
  %is_one = arith.cmpi eq, %batch, %c1 : index
  cf.assert %is_one, "packed sequences must have a batch size of 1"
  %same_length = call @agree(%q, %k, %c2) : !agree
  cf.assert %same_length, "packed sequences must have as many keys as queries"
  %bounds = memref.dim %starts, %c0 : !extra
  %has_end = arith.cmpi ne, %bounds, %c0 : index
  cf.assert %has_end, "starts must have one element more than there are sequences"
  %length = memref.dim %q, %c2 : !heads
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) module(@kernels) function(@checked) {
    %sequences = arith.subi %bounds, %c1 : index
    scf.for %sequence = %tx to %sequences step %c128 {
      %pair = vector.load %starts[%sequence] : !extra, vector<2xi32>
      %indices = arith.index_cast %pair : vector<2xi32> to vector<2xindex>
      %start, %end = vector.to_elements %indices : vector<2xindex>
      %rises = arith.cmpi ule, %start, %end : index
      %is_inside = arith.cmpi ule, %end, %length : index
      %fits = arith.andi %rises, %is_inside : i1
      cf.assert %fits, "starts must not fall, and must lie from 0 to the length of q"
    }
    gpu.terminator
  }
  return
}

func.func @attention_packed(%q: !heads, %k: !heads, %v: !heads, %starts: !extra, %out: !heads) {
  %causal = arith.constant true
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @check_starts(%q, %k, %starts) : (!heads, !heads, !extra) -> ()
  call @launch(%q, %k, %v, %out, %causal, %starts) : !launch
  return
}
