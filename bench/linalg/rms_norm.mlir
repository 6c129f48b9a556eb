func.func @$name(%x: tensor<${m}x${n}x$element>, %gain: tensor<${n}x$element>) -> tensor<${m}x${n}x$element> {
  %zeros = arith.constant dense<0.0> : tensor<${m}xf32>
  %widths = arith.constant dense<$n.0> : tensor<${m}xf32>
  %epsilons = arith.constant dense<1.0e-5> : tensor<${m}xf32>
  %empty = tensor.empty() : tensor<${m}x${n}xf32>
  %wide = $widen %x : tensor<${m}x${n}x$element> to tensor<${m}x${n}xf32>
  %squares = arith.mulf %wide, %wide : tensor<${m}x${n}xf32>
  %sums = linalg.reduce { arith.addf } ins(%squares : tensor<${m}x${n}xf32>) outs(%zeros : tensor<${m}xf32>) dimensions = [1] $schedule
  %means = arith.divf %sums, %widths : tensor<${m}xf32>
  %safe = arith.addf %means, %epsilons : tensor<${m}xf32>
  %inverses = math.rsqrt %safe : tensor<${m}xf32>
  %scales = linalg.broadcast ins(%inverses : tensor<${m}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [1]
  %normal = arith.mulf %wide, %scales : tensor<${m}x${n}xf32>
  %g = $widen %gain : tensor<${n}x$element> to tensor<${n}xf32>
  %gains = linalg.broadcast ins(%g : tensor<${n}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [0]
  %scaled = arith.mulf %normal, %gains : tensor<${m}x${n}xf32>
  %y = $narrow %scaled : tensor<${m}x${n}xf32> to tensor<${m}x${n}x$element>
  return %y : tensor<${m}x${n}x$element>
}
