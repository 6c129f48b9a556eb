// SiLU of one product, times another. x * sigmoid(x) is x/2 * (1 + tanh(x/2)).
func.func @$name(%a: tensor<${m}x${k}xbf16>, %g: $weights, %u: $weights) -> tensor<${m}x${n}xbf16> {
  %zeros = arith.constant dense<0.0> : tensor<${m}x${n}xf32>
  %gates = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ($order)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %g : tensor<${m}x${k}xbf16>, $weights) outs(%zeros : tensor<${m}x${n}xf32>) $schedule -> tensor<${m}x${n}xf32>
  %values = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ($order)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %u : tensor<${m}x${k}xbf16>, $weights) outs(%zeros : tensor<${m}x${n}xf32>) -> tensor<${m}x${n}xf32>
  %empty = tensor.empty() : tensor<${m}x${n}xbf16>
  %c = linalg.map ins(%gates, %values : tensor<${m}x${n}xf32>, tensor<${m}x${n}xf32>) outs(%empty : tensor<${m}x${n}xbf16>)
      (%gate: f32, %value: f32, %old: bf16) {
    %half = arith.constant 0.5 : f32
    %middle = arith.mulf %gate, %half : f32
    %tanh = math.tanh %middle fastmath<afn> : f32
    %silu = math.fma %middle, %tanh, %middle : f32
    %y = arith.mulf %silu, %value : f32
    %rounded = arith.truncf %y : f32 to bf16
    linalg.yield %rounded : bf16
  }
  return %c : tensor<${m}x${n}xbf16>
}
