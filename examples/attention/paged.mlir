// Causal attention over a paged cache. k and v are [pages, G, 128, D]. Row b of %table has the
// length of sequence b, and then its pages. What a last page holds past that length must be finite.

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

func.func @attention_paged(%q: !heads, %k: !heads, %v: !heads, %table: !extra, %out: !heads) {
  %causal = arith.constant true
  call @launch(%q, %k, %v, %out, %causal, %table) : !launch
  return
}
