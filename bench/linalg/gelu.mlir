// The tanh form of GELU, by the hardware's approximation, as cuBLASLt has it.
func.func @$name(%a: tensor<${m}x${k}xbf16>, %b: $weights, %bias: tensor<${n}xbf16>) -> tensor<${m}x${n}xbf16> {
  %zeros = arith.constant dense<0.0> : tensor<${m}x${n}xf32>
  %sums = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ($order)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<${m}x${k}xbf16>, $weights) outs(%zeros : tensor<${m}x${n}xf32>) $schedule -> tensor<${m}x${n}xf32>
  %empty = tensor.empty() : tensor<${m}x${n}xbf16>
  %c = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<${m}x${n}xf32>, tensor<${n}xbf16>) outs(%empty : tensor<${m}x${n}xbf16>) {
  ^bb0(%sum: f32, %narrow: bf16, %old: bf16):
    %half = arith.constant 0.5 : f32
    %linear = arith.constant 0.7978845608 : f32
    %cubic = arith.constant 0.0356774081 : f32
    %wide = arith.extf %narrow : bf16 to f32
    %x = arith.addf %sum, %wide : f32
    %square = arith.mulf %x, %x : f32
    %slope = math.fma %square, %cubic, %linear : f32
    %angle = arith.mulf %x, %slope : f32
    %tanh = math.tanh %angle fastmath<afn> : f32
    %middle = arith.mulf %x, %half : f32
    %y = math.fma %middle, %tanh, %middle : f32
    %rounded = arith.truncf %y : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<${m}x${n}xbf16>
  return %c : tensor<${m}x${n}xbf16>
}
