func.func @$name(%a: tensor<${m}x${k}xbf16>, %b: $weights) -> tensor<${m}x${n}xbf16> {
  %c0 = arith.constant 0 : index
  %column = arith.constant $column : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<${m}x${k}xbf16>
  %n = tensor.dim %b, %column : $weights
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %sums = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ($order)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<${m}x${k}xbf16>, $weights) outs(%zeros : tensor<?x?xf32>) $schedule -> tensor<?x?xf32>
  %open = arith.truncf %sums : tensor<?x?xf32> to tensor<?x?xbf16>
  %c = tensor.cast %open : tensor<?x?xbf16> to tensor<${m}x${n}xbf16>
  return %c : tensor<${m}x${n}xbf16>
}
