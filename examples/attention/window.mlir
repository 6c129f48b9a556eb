// A sliding window: each query sees its own key and the %window - 1 before it.

!extra = index

func.func private @span(%k: !view, %b: index, %query: index, %queries: index, %window: !extra) -> (index, index) {
  %c2 = arith.constant 2 : index
  %keys = memref.dim %k, %c2 : !view
  %start = affine.max affine_map<(query, keys, queries, window) -> (0, query + keys - queries - window + 1)>(%query, %keys, %queries, %window)
  return %start, %keys : index, index
}

func.func private @score(%raw: !acc, %scale: f32, %h: index, %key: index, %horizon: index, %bm: index,
                         %window: !extra) -> (!acc, f32) {
  // Row i has lost the keys of this tile up to %lost + i.
  %lost = affine.apply affine_map<(horizon, key, window) -> (horizon - key - window)>(%horizon, %key, %window)
  %safe = affine.apply affine_map<(bm) -> (-bm)>(%bm)
  %is_cut = arith.cmpi sgt, %lost, %safe : index
  %seen = scf.if %is_cut -> !acc {
    %masked = lane.acc_map %raw : (!acc) -> !acc {
    ^bb0(%score: f32, %i: index, %j: index):
      %limit = arith.addi %lost, %i : index
      %is_seen = arith.cmpi sgt, %j, %limit : index
      %never = arith.constant 0xFF800000 : f32
      %kept = arith.select %is_seen, %score, %never : f32
      lane.yield %kept : f32
    }
    scf.yield %masked : !acc
  } else {
    scf.yield %raw : !acc
  }
  return %seen, %scale : !acc, f32
}

func.func @attention_window(%q: !heads, %k: !heads, %v: !heads, %window: !extra, %out: !heads) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %causal = arith.constant true
  // Within these bounds, no place that is computed from the window overflows.
  %keys = memref.dim %k, %c2 : !heads
  %raised = arith.maxsi %window, %c0 : index
  %bounded = arith.minsi %raised, %keys : index
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %bounded) : !launch
  return
}
