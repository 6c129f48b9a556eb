// JAX's sort along rows and descending argsort along columns, as IREE imports them.
#map = affine_map<(d0, d1) -> (d0, d1)>
module @jit__lambda {
  func.func public @main(%arg0: tensor<4x100xf32>) -> (tensor<4x100xf32>, tensor<4x100xi32>) {
    %c3 = arith.constant 3 : index
    %c2147483647_i32 = arith.constant 2147483647 : i32
    %c0_i32 = arith.constant 0 : i32
    %cst = arith.constant 0x7FC00000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<4x100xf32>
    %1 = iree_linalg_ext.sort dimension(1) is_stable(true) ins(%arg0 : tensor<4x100xf32>) outs(%0 : tensor<4x100xf32>) {
    ^bb0(%arg1: f32, %arg2: f32):
      %13 = arith.cmpf oeq, %arg1, %cst_0 : f32
      %14 = arith.select %13, %cst_0, %arg1 : f32
      %15 = arith.cmpf une, %arg1, %arg1 : f32
      %16 = arith.select %15, %cst, %14 : f32
      %17 = arith.cmpf oeq, %arg2, %cst_0 : f32
      %18 = arith.select %17, %cst_0, %arg2 : f32
      %19 = arith.cmpf une, %arg2, %arg2 : f32
      %20 = arith.select %19, %cst, %18 : f32
      %21 = arith.bitcast %16 : f32 to i32
      %22 = arith.cmpi slt, %21, %c0_i32 : i32
      %23 = arith.subi %c2147483647_i32, %21 : i32
      %24 = arith.select %22, %23, %21 : i32
      %25 = arith.bitcast %20 : f32 to i32
      %26 = arith.cmpi slt, %25, %c0_i32 : i32
      %27 = arith.subi %c2147483647_i32, %25 : i32
      %28 = arith.select %26, %27, %25 : i32
      %29 = arith.cmpi slt, %24, %28 : i32
      iree_linalg_ext.yield %29 : i1
    } -> tensor<4x100xf32>
    %2 = tensor.empty() : tensor<4x100xi32>
    %3 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%2 : tensor<4x100xi32>) {
    ^bb0(%out: i32):
      %13 = linalg.index 0 : index
      %14 = arith.index_cast %13 : index to i32
      linalg.yield %14 : i32
    } -> tensor<4x100xi32>
    %4 = tensor.empty() : tensor<4x100xf32>
    %5 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%4 : tensor<4x100xf32>) {
    ^bb0(%out: f32):
      %13 = linalg.index 0 : index
      %14 = arith.subi %c3, %13 : index
      %15 = linalg.index 1 : index
      %extracted = tensor.extract %arg0[%14, %15] : tensor<4x100xf32>
      linalg.yield %extracted : f32
    } -> tensor<4x100xf32>
    %6 = tensor.empty() : tensor<4x100xi32>
    %7 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%6 : tensor<4x100xi32>) {
    ^bb0(%out: i32):
      %13 = linalg.index 0 : index
      %14 = arith.subi %c3, %13 : index
      %15 = linalg.index 1 : index
      %extracted = tensor.extract %3[%14, %15] : tensor<4x100xi32>
      linalg.yield %extracted : i32
    } -> tensor<4x100xi32>
    %8 = tensor.empty() : tensor<4x100xf32>
    %9 = tensor.empty() : tensor<4x100xi32>
    %10:2 = iree_linalg_ext.sort dimension(0) is_stable(true) ins(%5, %7 : tensor<4x100xf32>, tensor<4x100xi32>) outs(%8, %9 : tensor<4x100xf32>, tensor<4x100xi32>) {
    ^bb0(%arg1: f32, %arg2: f32, %arg3: i32, %arg4: i32):
      %13 = arith.cmpf oeq, %arg1, %cst_0 : f32
      %14 = arith.select %13, %cst_0, %arg1 : f32
      %15 = arith.cmpf une, %arg1, %arg1 : f32
      %16 = arith.select %15, %cst, %14 : f32
      %17 = arith.cmpf oeq, %arg2, %cst_0 : f32
      %18 = arith.select %17, %cst_0, %arg2 : f32
      %19 = arith.cmpf une, %arg2, %arg2 : f32
      %20 = arith.select %19, %cst, %18 : f32
      %21 = arith.bitcast %16 : f32 to i32
      %22 = arith.cmpi slt, %21, %c0_i32 : i32
      %23 = arith.subi %c2147483647_i32, %21 : i32
      %24 = arith.select %22, %23, %21 : i32
      %25 = arith.bitcast %20 : f32 to i32
      %26 = arith.cmpi slt, %25, %c0_i32 : i32
      %27 = arith.subi %c2147483647_i32, %25 : i32
      %28 = arith.select %26, %27, %25 : i32
      %29 = arith.cmpi slt, %24, %28 : i32
      iree_linalg_ext.yield %29 : i1
    } -> tensor<4x100xf32>, tensor<4x100xi32>
    %11 = tensor.empty() : tensor<4x100xi32>
    %12 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%11 : tensor<4x100xi32>) {
    ^bb0(%out: i32):
      %13 = linalg.index 0 : index
      %14 = arith.subi %c3, %13 : index
      %15 = linalg.index 1 : index
      %extracted = tensor.extract %10#1[%14, %15] : tensor<4x100xi32>
      linalg.yield %extracted : i32
    } -> tensor<4x100xi32>
    return %1, %12 : tensor<4x100xf32>, tensor<4x100xi32>
  }
}
