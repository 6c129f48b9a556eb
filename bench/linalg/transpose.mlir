func.func @$name(%x: tensor<${m}x${n}x$element>) -> tensor<${n}x${m}x$element> {
  %empty = tensor.empty() : tensor<${n}x${m}x$element>
  %y = linalg.transpose ins(%x : tensor<${m}x${n}x$element>) outs(%empty : tensor<${n}x${m}x$element>) permutation = [1, 0]
  return %y : tensor<${n}x${m}x$element>
}
