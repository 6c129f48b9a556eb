// A layer of a network, relu(x w + bias), for any number of rows. It becomes one fused product.
//
//   lane-run examples/linalg.mlir --offload --target gfx942 --entry layer \
//       --arg x.npy --arg w.npy --arg bias.npy --out 3=y.npy

func.func @layer(%x: tensor<?x512xf16>, %w: tensor<512x256xf16>, %bias: tensor<256xf32>) -> tensor<?x256xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x512xf16>
  %empty = tensor.empty(%rows) : tensor<?x256xf32>
  %start = linalg.broadcast ins(%bias : tensor<256xf32>) outs(%empty : tensor<?x256xf32>) dimensions = [0]
  %sum = linalg.matmul ins(%x, %w : tensor<?x512xf16>, tensor<512x256xf16>) outs(%start : tensor<?x256xf32>) -> tensor<?x256xf32>
  %zeros = tensor.splat %zero[%rows] : tensor<?x256xf32>
  %y = linalg.max ins(%sum, %zeros : tensor<?x256xf32>, tensor<?x256xf32>) outs(%empty : tensor<?x256xf32>) -> tensor<?x256xf32>
  return %y : tensor<?x256xf32>
}
