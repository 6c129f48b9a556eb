func.func @$name(%a: tensor<${m}x${k}x${element}>, %b: $weights) -> tensor<${m}x${n}x${element}> {
  %c0 = arith.constant 0 : index
  %column = arith.constant $column : index
  %zero = arith.constant 0.0 : $sum
  %m = tensor.dim %a, %c0 : tensor<${m}x${k}x${element}>
  %n = tensor.dim %b, %column : $weights
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?x${sum}>
  %sums = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ($order)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<${m}x${k}x${element}>, $weights) outs(%zeros : tensor<?x?x${sum}>) $schedule -> tensor<?x?x${sum}>
  %open = $narrow %sums : tensor<?x?x${sum}> to tensor<?x?x${element}>
  %c = tensor.cast %open : tensor<?x?x${element}> to tensor<${m}x${n}x${element}>
  return %c : tensor<${m}x${n}x${element}>
}
