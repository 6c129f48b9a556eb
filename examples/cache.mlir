// Writes one token into a key cache, in place. The position is a tensor, so the
// host never waits for it, and a step can be captured in a CUDA graph.
//
//   lane-compile examples/cache.mlir --offload --target sm90 --explain -o cache.ptx

!cache = tensor<?x8x?x64xbf16>
!token = tensor<?x8x1x64xbf16>

func.func @append(%cache: !cache {lane.donate = 0}, %key: !token, %position: tensor<i64>) -> !cache {
  %c0 = arith.constant 0 : index
  %batch = tensor.dim %key, %c0 : !token
  %number = tensor.extract %position[] : tensor<i64>
  %at = arith.index_cast %number : i64 to index
  %new = tensor.insert_slice %key into %cache[0, 0, %at, 0] [%batch, 8, 1, 64] [1, 1, 1, 1] : !token into !cache
  return %new : !cache
}
