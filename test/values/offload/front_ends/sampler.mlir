// A sampler with a temperature of 0.8, the top 20 and the top 0.9, as torch-mlir exports it.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0, d1) -> ()>
module {
  func.func @main(%arg0: tensor<2x500xf32>, %arg1: tensor<2x20xf32>) -> tensor<2x1xi64> {
    %cst = arith.constant 0.000000e+00 : f32
    %c0_i64 = arith.constant 0 : i64
    %cst_0 = arith.constant 0xFF800000 : f32
    %c20 = arith.constant 20 : index
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_2 = arith.constant 9.000000e-01 : f64
    %cst_3 = arith.constant 8.000000e-01 : f64
    %0 = tensor.empty() : tensor<2x500xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<2x500xf32>) outs(%0 : tensor<2x500xf32>) {
    ^bb0(%in: f32, %out: f32):
      %29 = arith.truncf %cst_3 : f64 to f32
      %30 = arith.divf %in, %29 : f32
      linalg.yield %30 : f32
    } -> tensor<2x500xf32>
    %2 = tensor.empty() : tensor<2x500xi64>
    %3 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%2 : tensor<2x500xi64>) {
    ^bb0(%out: i64):
      %29 = linalg.index 1 : index
      %30 = arith.index_cast %29 : index to i64
      linalg.yield %30 : i64
    } -> tensor<2x500xi64>
    %4:2 = tm_tensor.sort dimension(1) outs(%1, %3 : tensor<2x500xf32>, tensor<2x500xi64>) {
    ^bb0(%arg2: f32, %arg3: f32, %arg4: i64, %arg5: i64):
      %29 = arith.cmpf oge, %arg2, %arg3 : f32
      tm_tensor.yield %29 : i1
    } -> tensor<2x500xf32>, tensor<2x500xi64>
    %extracted_slice = tensor.extract_slice %4#0[0, 0] [2, 20] [1, 1] : tensor<2x500xf32> to tensor<2x20xf32>
    %extracted_slice_4 = tensor.extract_slice %4#1[0, 0] [2, 20] [1, 1] : tensor<2x500xi64> to tensor<2x20xi64>
    %5 = tensor.empty() : tensor<2xi64>
    %6 = linalg.fill ins(%c0_i64 : i64) outs(%5 : tensor<2xi64>) -> tensor<2xi64>
    %7 = tensor.empty() : tensor<2xf32>
    %8 = linalg.fill ins(%cst_0 : f32) outs(%7 : tensor<2xf32>) -> tensor<2xf32>
    %9:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%extracted_slice : tensor<2x20xf32>) outs(%8, %6 : tensor<2xf32>, tensor<2xi64>) {
    ^bb0(%in: f32, %out: f32, %out_6: i64):
      %29 = linalg.index 1 : index
      %30 = arith.index_cast %29 : index to i64
      %31 = arith.maximumf %in, %out : f32
      %32 = arith.cmpf ogt, %in, %out : f32
      %33 = arith.select %32, %30, %out_6 : i64
      linalg.yield %31, %33 : f32, i64
    } -> (tensor<2xf32>, tensor<2xi64>)
    %expanded = tensor.expand_shape %9#0 [[0, 1]] output_shape [2, 1] : tensor<2xf32> into tensor<2x1xf32>
    %10 = tensor.empty() : tensor<2x20xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice, %expanded : tensor<2x20xf32>, tensor<2x1xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %29 = arith.subf %in, %in_6 : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%11 : tensor<2x20xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: f32, %out: f32):
      %29 = math.exp %in : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %13 = tensor.empty() : tensor<2x1xf32>
    %14 = linalg.fill ins(%cst : f32) outs(%13 : tensor<2x1xf32>) -> tensor<2x1xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "reduction"]} ins(%12 : tensor<2x20xf32>) outs(%14 : tensor<2x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %29 = arith.addf %in, %out : f32
      linalg.yield %29 : f32
    } -> tensor<2x1xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%12, %15 : tensor<2x20xf32>, tensor<2x1xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %29 = arith.divf %in, %in_6 : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %17 = linalg.fill ins(%cst : f32) outs(%10 : tensor<2x20xf32>) -> tensor<2x20xf32>
    %18 = linalg.fill ins(%cst : f32) outs(%7 : tensor<2xf32>) -> tensor<2xf32>
    %19:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%16 : tensor<2x20xf32>) outs(%17, %18 : tensor<2x20xf32>, tensor<2xf32>) {
    ^bb0(%arg2: f32, %arg3: f32):
      %29 = arith.addf %arg2, %arg3 : f32
      tm_tensor.yield %29 : f32
    } -> tensor<2x20xf32>, tensor<2xf32>
    %20 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%19#0, %16 : tensor<2x20xf32>, tensor<2x20xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %29 = arith.subf %in, %in_6 : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %21 = tensor.empty() : tensor<2x20xi1>
    %22 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%20 : tensor<2x20xf32>) outs(%21 : tensor<2x20xi1>) {
    ^bb0(%in: f32, %out: i1):
      %29 = arith.extf %in : f32 to f64
      %30 = arith.cmpf ogt, %29, %cst_2 : f64
      linalg.yield %30 : i1
    } -> tensor<2x20xi1>
    %23 = linalg.generic {indexing_maps = [#map, #map3, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%22, %cst_1, %16 : tensor<2x20xi1>, tensor<f32>, tensor<2x20xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: i1, %in_6: f32, %in_7: f32, %out: f32):
      %29 = arith.select %in, %in_6, %in_7 : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %24 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%23, %arg1 : tensor<2x20xf32>, tensor<2x20xf32>) outs(%10 : tensor<2x20xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %29 = arith.divf %in, %in_6 : f32
      linalg.yield %29 : f32
    } -> tensor<2x20xf32>
    %25:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%24 : tensor<2x20xf32>) outs(%8, %6 : tensor<2xf32>, tensor<2xi64>) {
    ^bb0(%in: f32, %out: f32, %out_6: i64):
      %29 = linalg.index 1 : index
      %30 = arith.index_cast %29 : index to i64
      %31 = arith.maximumf %in, %out : f32
      %32 = arith.cmpf ogt, %in, %out : f32
      %33 = arith.select %32, %30, %out_6 : i64
      linalg.yield %31, %33 : f32, i64
    } -> (tensor<2xf32>, tensor<2xi64>)
    %expanded_5 = tensor.expand_shape %25#1 [[0, 1]] output_shape [2, 1] : tensor<2xi64> into tensor<2x1xi64>
    %26 = tensor.empty() : tensor<2x1xi64>
    %27 = linalg.fill ins(%c0_i64 : i64) outs(%26 : tensor<2x1xi64>) -> tensor<2x1xi64>
    %28 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%expanded_5 : tensor<2x1xi64>) outs(%27 : tensor<2x1xi64>) {
    ^bb0(%in: i64, %out: i64):
      %29 = linalg.index 0 : index
      %30 = arith.index_cast %in : i64 to index
      %31 = arith.cmpi slt, %30, %c20 : index
      cf.assert %31, "index must be smaller than dim size"
      %32 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %32, "index must be larger or equal to 0"
      %extracted = tensor.extract %extracted_slice_4[%29, %30] : tensor<2x20xi64>
      linalg.yield %extracted : i64
    } -> tensor<2x1xi64>
    return %28 : tensor<2x1xi64>
  }
}
