// Soft capping, under a causal mask: a score s becomes %cap * tanh(s / %cap).

!extra = f32

func.func private @score(%raw: !acc, %scale: f32, %h: index, %key: index, %horizon: index, %bm: index,
                         %cap: !extra) -> (!acc, f32) {
  %log2e = arith.constant 1.44269504 : f32
  %outer = arith.mulf %cap, %log2e : f32
  %inner = arith.divf %scale, %outer : f32
  %capped = lane.acc_map %raw : (!acc) -> !acc {
  ^bb0(%score: f32, %i: index, %j: index):
    %share = arith.mulf %score, %inner : f32
    %bounded = math.tanh %share fastmath<afn> : f32
    lane.yield %bounded : f32
  }
  return %capped, %outer : !acc, f32
}

func.func @attention_capped(%q: !heads, %k: !heads, %v: !heads, %cap: !extra, %out: !heads) {
  %causal = arith.constant true
  // The sign makes no difference, and a cap beyond these bounds gives the weights of the bound.
  %least = arith.constant 1.0e-30 : f32
  %most = arith.constant 1.0e30 : f32
  %size = math.absf %cap : f32
  %raised = arith.maximumf %size, %least : f32
  %bounded = arith.minimumf %raised, %most : f32
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %bounded) : !launch
  return
}
