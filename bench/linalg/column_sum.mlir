func.func @$name(%x: tensor<${m}x${n}x$element>) -> tensor<${n}x$element> {
  %zeros = arith.constant dense<0.0> : tensor<${n}x$element>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<${m}x${n}x$element>) outs(%zeros : tensor<${n}x$element>) dimensions = [0] $schedule
  return %y : tensor<${n}x$element>
}
