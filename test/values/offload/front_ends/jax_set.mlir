// JAX's x.at[:, i].set(u), as IREE imports it.
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d1, d0)>
#map2 = affine_map<(d0, d1) -> (d0, d1)>
module @jit__lambda {
  func.func public @main(%arg0: tensor<4x100xf32>, %arg1: tensor<7xi32>, %arg2: tensor<4x7xf32>) -> tensor<4x100xf32> {
    %c100_i32 = arith.constant 100 : i32
    %c0_i32 = arith.constant 0 : i32
    %0 = tensor.empty() : tensor<7xi1>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg1 : tensor<7xi32>) outs(%0 : tensor<7xi1>) {
    ^bb0(%in: i32, %out: i1):
      %13 = arith.cmpi slt, %in, %c0_i32 : i32
      linalg.yield %13 : i1
    } -> tensor<7xi1>
    %2 = tensor.empty() : tensor<7xi32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg1 : tensor<7xi32>) outs(%2 : tensor<7xi32>) {
    ^bb0(%in: i32, %out: i32):
      %13 = arith.addi %in, %c100_i32 : i32
      linalg.yield %13 : i32
    } -> tensor<7xi32>
    %4 = tensor.empty() : tensor<7xi32>
    %5 = linalg.generic {indexing_maps = [#map, #map, #map, #map], iterator_types = ["parallel"]} ins(%1, %3, %arg1 : tensor<7xi1>, tensor<7xi32>, tensor<7xi32>) outs(%4 : tensor<7xi32>) {
    ^bb0(%in: i1, %in_1: i32, %in_2: i32, %out: i32):
      %13 = arith.select %in, %in_1, %in_2 : i32
      linalg.yield %13 : i32
    } -> tensor<7xi32>
    %expanded = tensor.expand_shape %5 [[0, 1]] output_shape [7, 1] : tensor<7xi32> into tensor<7x1xi32>
    %6 = tensor.empty() : tensor<7x4xf32>
    %7 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<4x7xf32>) outs(%6 : tensor<7x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<7x4xf32>
    %8 = tensor.empty() : tensor<100x4xf32>
    %9 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<4x100xf32>) outs(%8 : tensor<100x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<100x4xf32>
    %expanded_0 = tensor.expand_shape %7 [[0], [1, 2]] output_shape [7, 1, 4] : tensor<7x4xf32> into tensor<7x1x4xf32>
    %10 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%expanded_0, %expanded : tensor<7x1x4xf32>, tensor<7x1xi32>) outs(%9 : tensor<100x4xf32>) {
    ^bb0(%arg3: f32, %arg4: f32):
      iree_linalg_ext.yield %arg3 : f32
    } -> tensor<100x4xf32>
    %11 = tensor.empty() : tensor<4x100xf32>
    %12 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<100x4xf32>) outs(%11 : tensor<4x100xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x100xf32>
    return %12 : tensor<4x100xf32>
  }
}
