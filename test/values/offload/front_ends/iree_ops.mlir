// IREE's gather with a mask, its attention, and its top k with indices.
func.func @main(%table: tensor<10x8xf32>, %at: tensor<3x1xi32>, %old: tensor<3x8xf32>, %takes: tensor<3xi1>,
    %q: tensor<2x8x16xf32>, %sees: tensor<2x8x8xi1>, %names: tensor<10x8xi32>)
    -> (tensor<3x8xf32>, tensor<2x8x16xf32>, tensor<10x2xf32>, tensor<10x2xi32>) {
  %rows = iree_linalg_ext.gather dimension_map = [0]
      ins(%table, %at, %takes : tensor<10x8xf32>, tensor<3x1xi32>, tensor<3xi1>)
      outs(%old : tensor<3x8xf32>) -> tensor<3x8xf32>
  %scale = arith.constant 0.25 : f32
  %mix = iree_linalg_ext.attention <indexing_maps = [
      affine_map<(b, m, k, t, n) -> (b, m, k)>, affine_map<(b, m, k, t, n) -> (b, t, k)>,
      affine_map<(b, m, k, t, n) -> (b, t, n)>, affine_map<(b, m, k, t, n) -> ()>,
      affine_map<(b, m, k, t, n) -> (b, m, t)>, affine_map<(b, m, k, t, n) -> (b, m, n)>]>
      ins(%q, %q, %q, %scale, %sees : tensor<2x8x16xf32>, tensor<2x8x16xf32>, tensor<2x8x16xf32>, f32, tensor<2x8x8xi1>)
      outs(%q : tensor<2x8x16xf32>) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> tensor<2x8x16xf32>
  %least = arith.constant dense<0xFF800000> : tensor<10x2xf32>
  %none = arith.constant dense<0> : tensor<10x2xi32>
  %top:2 = iree_linalg_ext.topk dimension(1) ins(%table, %names : tensor<10x8xf32>, tensor<10x8xi32>)
      outs(%least, %none : tensor<10x2xf32>, tensor<10x2xi32>) {
  ^bb0(%a: f32, %b: f32):
    %before = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %before : i1
  } -> tensor<10x2xf32>, tensor<10x2xi32>
  return %rows, %mix, %top#0, %top#1 : tensor<3x8xf32>, tensor<2x8x16xf32>, tensor<10x2xf32>, tensor<10x2xi32>
}
