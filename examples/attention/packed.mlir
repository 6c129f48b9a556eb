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

func.func @attention_packed(%q: !heads, %k: !heads, %v: !heads, %starts: !extra, %out: !heads) {
  %causal = arith.constant true
  call @launch(%q, %k, %v, %out, %causal, %starts) : !launch
  return
}
