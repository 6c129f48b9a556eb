func.func @$name(%x: tensor<${m}x${n}x$element>) -> tensor<${m}x${n}x$element> {
  %wide = $widen %x : tensor<${m}x${n}x$element> to tensor<${m}x${n}xf32>
  %empty = tensor.empty() : tensor<${m}x${n}xf32>
  %shares = linalg.softmax $schedule dimension(1) ins(%wide : tensor<${m}x${n}xf32>) outs(%empty : tensor<${m}x${n}xf32>) -> tensor<${m}x${n}xf32>
  %y = $narrow %shares : tensor<${m}x${n}xf32> to tensor<${m}x${n}x$element>
  return %y : tensor<${m}x${n}x$element>
}
