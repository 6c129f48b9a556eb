// A filter that sorts, sums and scatters, as torch-mlir exports it.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0) -> (d0, 0)>
#map4 = affine_map<(d0) -> (d0)>
#map5 = affine_map<(d0, d1) -> ()>
module {
  func.func @main(%arg0: tensor<2x500xf32>) -> tensor<2x500xf32> {
    %false = arith.constant false
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %c500 = arith.constant 500 : index
    %c2 = arith.constant 2 : index
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e-01 : f64
    %cst_2 = arith.constant dense<0xFF800000> : tensor<f32>
    %0 = tensor.empty() : tensor<2x500xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%0 : tensor<2x500xi64>) {
    ^bb0(%out: i64):
      %29 = linalg.index 1 : index
      %30 = arith.index_cast %29 : index to i64
      linalg.yield %30 : i64
    } -> tensor<2x500xi64>
    %2:2 = tm_tensor.sort dimension(1) outs(%arg0, %1 : tensor<2x500xf32>, tensor<2x500xi64>) {
    ^bb0(%arg1: f32, %arg2: f32, %arg3: i64, %arg4: i64):
      %29 = arith.cmpf ole, %arg1, %arg2 : f32
      tm_tensor.yield %29 : i1
    } -> tensor<2x500xf32>, tensor<2x500xi64>
    %3 = tensor.empty() : tensor<2xi64>
    %4 = linalg.fill ins(%c0_i64 : i64) outs(%3 : tensor<2xi64>) -> tensor<2xi64>
    %5 = tensor.empty() : tensor<2xf32>
    %6 = linalg.fill ins(%cst_0 : f32) outs(%5 : tensor<2xf32>) -> tensor<2xf32>
    %7:2 = linalg.generic {indexing_maps = [#map, #map1, #map1], iterator_types = ["parallel", "reduction"]} ins(%2#0 : tensor<2x500xf32>) outs(%6, %4 : tensor<2xf32>, tensor<2xi64>) {
    ^bb0(%in: f32, %out: f32, %out_4: i64):
      %29 = linalg.index 1 : index
      %30 = arith.index_cast %29 : index to i64
      %31 = arith.maximumf %in, %out : f32
      %32 = arith.cmpf ogt, %in, %out : f32
      %33 = arith.select %32, %30, %out_4 : i64
      linalg.yield %31, %33 : f32, i64
    } -> (tensor<2xf32>, tensor<2xi64>)
    %expanded = tensor.expand_shape %7#0 [[0, 1]] output_shape [2, 1] : tensor<2xf32> into tensor<2x1xf32>
    %8 = tensor.empty() : tensor<2x500xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%2#0, %expanded : tensor<2x500xf32>, tensor<2x1xf32>) outs(%8 : tensor<2x500xf32>) {
    ^bb0(%in: f32, %in_4: f32, %out: f32):
      %29 = arith.subf %in, %in_4 : f32
      linalg.yield %29 : f32
    } -> tensor<2x500xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<2x500xf32>) outs(%8 : tensor<2x500xf32>) {
    ^bb0(%in: f32, %out: f32):
      %29 = math.exp %in : f32
      linalg.yield %29 : f32
    } -> tensor<2x500xf32>
    %11 = tensor.empty() : tensor<2x1xf32>
    %12 = linalg.fill ins(%cst : f32) outs(%11 : tensor<2x1xf32>) -> tensor<2x1xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "reduction"]} ins(%10 : tensor<2x500xf32>) outs(%12 : tensor<2x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %29 = arith.addf %in, %out : f32
      linalg.yield %29 : f32
    } -> tensor<2x1xf32>
    %14 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%10, %13 : tensor<2x500xf32>, tensor<2x1xf32>) outs(%8 : tensor<2x500xf32>) {
    ^bb0(%in: f32, %in_4: f32, %out: f32):
      %29 = arith.divf %in, %in_4 : f32
      linalg.yield %29 : f32
    } -> tensor<2x500xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%8 : tensor<2x500xf32>) -> tensor<2x500xf32>
    %16 = linalg.fill ins(%cst : f32) outs(%5 : tensor<2xf32>) -> tensor<2xf32>
    %17:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%14 : tensor<2x500xf32>) outs(%15, %16 : tensor<2x500xf32>, tensor<2xf32>) {
    ^bb0(%arg1: f32, %arg2: f32):
      %29 = arith.addf %arg1, %arg2 : f32
      tm_tensor.yield %29 : f32
    } -> tensor<2x500xf32>, tensor<2xf32>
    %18 = tensor.empty() : tensor<2x500xi1>
    %19 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%17#0 : tensor<2x500xf32>) outs(%18 : tensor<2x500xi1>) {
    ^bb0(%in: f32, %out: i1):
      %29 = arith.extf %in : f32 to f64
      %30 = arith.cmpf ole, %29, %cst_1 : f64
      linalg.yield %30 : i1
    } -> tensor<2x500xi1>
    %20 = tensor.empty() : tensor<1000x1xi64>
    %21 = linalg.fill ins(%c0_i64 : i64) outs(%20 : tensor<1000x1xi64>) -> tensor<1000x1xi64>
    %22 = tensor.empty() : tensor<1000xi1>
    %23 = linalg.fill ins(%false : i1) outs(%22 : tensor<1000xi1>) -> tensor<1000xi1>
    %24:3 = linalg.generic {indexing_maps = [#map3, #map3, #map4], iterator_types = ["parallel"]} outs(%21, %21, %23 : tensor<1000x1xi64>, tensor<1000x1xi64>, tensor<1000xi1>) {
    ^bb0(%out: i64, %out_4: i64, %out_5: i1):
      %29 = linalg.index 0 : index
      %30 = arith.remsi %29, %c500 : index
      %31 = arith.divsi %29, %c500 : index
      %32 = arith.remsi %31, %c2 : index
      %extracted = tensor.extract %2#1[%32, %30] : tensor<2x500xi64>
      %extracted_6 = tensor.extract %19[%32, %30] : tensor<2x500xi1>
      %33 = arith.index_cast %32 : index to i64
      linalg.yield %33, %extracted, %extracted_6 : i64, i64, i1
    } -> (tensor<1000x1xi64>, tensor<1000x1xi64>, tensor<1000xi1>)
    %25 = tensor.empty() : tensor<1000x2xi64>
    %26 = linalg.fill ins(%c0_i64 : i64) outs(%25 : tensor<1000x2xi64>) -> tensor<1000x2xi64>
    %inserted_slice = tensor.insert_slice %24#0 into %26[0, 0] [1000, 1] [1, 1] : tensor<1000x1xi64> into tensor<1000x2xi64>
    %inserted_slice_3 = tensor.insert_slice %24#1 into %inserted_slice[0, 1] [1000, 1] [1, 1] : tensor<1000x1xi64> into tensor<1000x2xi64>
    %27 = tm_tensor.scatter {dimension_map = array<i64: 0, 1>} unique_indices(false) ins(%24#2, %inserted_slice_3 : tensor<1000xi1>, tensor<1000x2xi64>) outs(%19 : tensor<2x500xi1>) {
    ^bb0(%arg1: i1, %arg2: i1):
      tm_tensor.yield %arg1 : i1
    } -> tensor<2x500xi1>
    %28 = linalg.generic {indexing_maps = [#map, #map5, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%27, %cst_2, %arg0 : tensor<2x500xi1>, tensor<f32>, tensor<2x500xf32>) outs(%8 : tensor<2x500xf32>) {
    ^bb0(%in: i1, %in_4: f32, %in_5: f32, %out: f32):
      %29 = arith.select %in, %in_4, %in_5 : f32
      linalg.yield %29 : f32
    } -> tensor<2x500xf32>
    return %28 : tensor<2x500xf32>
  }
}
