// Causal attention that also gives the log-sum-exp of each query's scores, in %lse [B,H,S,1]. It is
// -inf for a query that sees no key.

!extra = memref<?x?x?x1xf32>
!column = !lane.descriptor<?x1xf32>

func.func private @finish(%max: !rows, %sum: !rows, %b: index, %h: index, %query: index, %bm: index, %lse: !extra) {
  %c0 = arith.constant 0 : index
  %logs = lane.acc_map %max, %sum : (!rows, !rows) -> !rows {
  ^bb0(%top: f32, %total: f32, %i: index, %j: index):
    %ln2 = arith.constant 0.693147182 : f32
    %rest = math.log %total : f32
    %log = math.fma %top, %ln2, %rest : f32
    lane.yield %log : f32
  }
  %dlse = lane.descriptor %lse tile [%bm] : !extra -> !column
  lane.acc_store %logs, %dlse(%b, %h, %query, %c0) : !rows, !column
  return
}

func.func @attention_lse(%q: !heads, %k: !heads, %v: !heads, %lse: !extra, %out: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %causal = arith.constant true
  scf.for %dimension = %c0 to %c3 step %c1 {
    %wanted = memref.dim %q, %dimension : !heads
    %size = memref.dim %lse, %dimension : !extra
    %fits = arith.cmpi eq, %size, %wanted : index
    cf.assert %fits, "lse must be [B, H, S, 1], where q is [B, H, S, D]"
  }
  call @check_batch(%q, %k) : (!heads, !heads) -> ()
  call @launch(%q, %k, %v, %out, %causal, %lse) : !launch
  return
}
