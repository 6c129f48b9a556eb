// Compiled with --offload by test_runtime.py.

// This needs a workspace, a constant and tensor maps.
func.func @layer(%x: tensor<?x?xf16>, %w: tensor<?x?xf16>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf16>
  %n = tensor.dim %w, %c1 : tensor<?x?xf16>
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x?xf16>, tensor<?x?xf16>) outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  %first = tensor.extract_slice %y[0, 0][%m, 4][1, 1] : tensor<?x?xf32> to tensor<?x4xf32>
  %bias = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %biases = linalg.broadcast ins(%bias : tensor<4xf32>) outs(%first : tensor<?x4xf32>) dimensions = [0]
  %sum = arith.addf %first, %biases : tensor<?x4xf32>
  return %sum : tensor<?x4xf32>
}

// On a whole H100, this takes clusters of 16 workgroups.
func.func @softmax(%x: tensor<3x151936xf32>) -> tensor<3x151936xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<3x151936xf32>) outs(%x : tensor<3x151936xf32>) -> tensor<3x151936xf32>
  return %y : tensor<3x151936xf32>
}

// This takes clusters of 8, and splits its sums.
func.func @product(%x: tensor<256x32768xf16>, %w: tensor<32768x256xf16>) -> tensor<256x256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<256x256xf32>
  %y = linalg.matmul ins(%x, %w : tensor<256x32768xf16>, tensor<32768x256xf16>) outs(%zeros : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}
