func.func @$name(%x: tensor<${m}x${n}x$element>) -> tensor<$element> {
  %zero = arith.constant dense<0.0> : tensor<$element>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<${m}x${n}x$element>) outs(%zero : tensor<$element>) dimensions = [0, 1] $schedule
  return %y : tensor<$element>
}
