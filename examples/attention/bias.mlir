// A bias by distance (ALiBi), under a causal mask: a score falls by %slopes[h] for each key that
// lies between.

!extra = memref<?xf32>

func.func private @score(%raw: !acc, %scale: f32, %h: index, %key: index, %horizon: index, %bm: index,
                         %slopes: !extra) -> (!acc, f32) {
  %log2e = arith.constant 1.44269504 : f32
  %given = memref.load %slopes[%h] : !extra
  %per_unit = arith.divf %log2e, %scale : f32
  %slope = arith.mulf %given, %per_unit : f32
  %ahead = arith.subi %key, %horizon : index
  %whole = arith.index_cast %ahead : index to i32
  %first = arith.sitofp %whole : i32 to f32
  %base = arith.mulf %first, %slope : f32
  // What is the same for a whole row does not change its softmax, so i plays no part.
  %biased = lane.acc_map %raw : (!acc) -> !acc {
  ^bb0(%score: f32, %i: index, %j: index):
    %column = arith.index_cast %j : index to i32
    %further = arith.sitofp %column : i32 to f32
    %bias = math.fma %further, %slope, %base : f32
    %sum = arith.addf %score, %bias : f32
    lane.yield %sum : f32
  }
  return %biased, %scale : !acc, f32
}

func.func @attention_bias(%q: !heads, %k: !heads, %v: !heads, %slopes: !extra, %out: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %causal = arith.constant true
  %heads = memref.dim %q, %c1 : !heads
  %count = memref.dim %slopes, %c0 : !extra
  %fits = arith.cmpi eq, %count, %heads : index
  cf.assert %fits, "there must be one slope for each head of q"
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %slopes) : !launch
  return
}
