func.func @$name(%x: tensor<${m}x${n}x$element>, %gain: tensor<${n}x$element>, %bias: tensor<${n}x$element>) -> tensor<${m}x${n}x$element> {
  %zeros = arith.constant dense<0.0> : tensor<${m}xf32>
  %widths = arith.constant dense<$n.0> : tensor<${m}xf32>
  %epsilons = arith.constant dense<1.0e-5> : tensor<${m}xf32>
  %empty = tensor.empty() : tensor<${m}x${n}xf32>
  %wide = $widen %x : tensor<${m}x${n}x$element> to tensor<${m}x${n}xf32>
  %sums = linalg.reduce { arith.addf } ins(%wide : tensor<${m}x${n}xf32>) outs(%zeros : tensor<${m}xf32>) dimensions = [1] $schedule
  %means = arith.divf %sums, %widths : tensor<${m}xf32>
  %centres = linalg.broadcast ins(%means : tensor<${m}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [1]
  %centred = arith.subf %wide, %centres : tensor<${m}x${n}xf32>
  %squares = arith.mulf %centred, %centred : tensor<${m}x${n}xf32>
  %spreads = linalg.reduce { arith.addf } ins(%squares : tensor<${m}x${n}xf32>) outs(%zeros : tensor<${m}xf32>) dimensions = [1]
  %variances = arith.divf %spreads, %widths : tensor<${m}xf32>
  %safe = arith.addf %variances, %epsilons : tensor<${m}xf32>
  %inverses = math.rsqrt %safe : tensor<${m}xf32>
  %scales = linalg.broadcast ins(%inverses : tensor<${m}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [1]
  %normal = arith.mulf %centred, %scales : tensor<${m}x${n}xf32>
  %g = $widen %gain : tensor<${n}x$element> to tensor<${n}xf32>
  %b = $widen %bias : tensor<${n}x$element> to tensor<${n}xf32>
  %gains = linalg.broadcast ins(%g : tensor<${n}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [0]
  %biases = linalg.broadcast ins(%b : tensor<${n}xf32>) outs(%empty : tensor<${m}x${n}xf32>) dimensions = [0]
  %shifted = math.fma %normal, %gains, %biases : tensor<${m}x${n}xf32>
  %y = $narrow %shifted : tensor<${m}x${n}xf32> to tensor<${m}x${n}x$element>
  return %y : tensor<${m}x${n}x$element>
}
