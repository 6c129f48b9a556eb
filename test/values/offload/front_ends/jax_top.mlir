// JAX's top_k, as IREE imports it.
module @jit__lambda {
  func.func public @main(%arg0: tensor<4x100xf32>) -> (tensor<4x5xf32>, tensor<4x5xi32>) {
    %c2147483647_i32 = arith.constant 2147483647 : i32
    %cst = arith.constant 0xFF800000 : f32
    %0 = tensor.empty() : tensor<4x5xf32>
    %1 = tensor.empty() : tensor<4x5xi32>
    %2 = linalg.fill ins(%cst : f32) outs(%0 : tensor<4x5xf32>) -> tensor<4x5xf32>
    %3 = linalg.fill ins(%c2147483647_i32 : i32) outs(%1 : tensor<4x5xi32>) -> tensor<4x5xi32>
    %4:2 = iree_linalg_ext.topk dimension(1) ins(%arg0 : tensor<4x100xf32>) outs(%2, %3 : tensor<4x5xf32>, tensor<4x5xi32>) {
    ^bb0(%arg1: f32, %arg2: f32):
      %5 = arith.cmpf ogt, %arg1, %arg2 : f32
      iree_linalg_ext.yield %5 : i1
    } -> tensor<4x5xf32>, tensor<4x5xi32>
    return %4#0, %4#1 : tensor<4x5xf32>, tensor<4x5xi32>
  }
}
