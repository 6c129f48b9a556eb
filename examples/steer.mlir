// A transform script that gives a product a kernel of its own and a tile, and offloads one function.
//
//   lane-opt examples/steer.mlir --transform-interpreter -o kernels.mlir
//   lane-run kernels.mlir --entry layer --arg 128x64xf16 --arg 64x128xf16 --arg 128x128xf32

module attributes {transform.with_named_sequence} {
  func.func @layer(%x: tensor<128x64xf16>, %w: tensor<64x128xf16>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
    %p = linalg.matmul ins(%x, %w : tensor<128x64xf16>, tensor<64x128xf16>) outs(%c : tensor<128x128xf32>) -> tensor<128x128xf32>
    %q = arith.mulf %p, %c : tensor<128x128xf32>
    %y = math.tanh %q : tensor<128x128xf32>
    return %y : tensor<128x128xf32>
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %layer = transform.structured.match ops{["func.func"]} attributes {sym_name = "layer"} in %root
        : (!transform.any_op) -> !transform.any_op
    %ops = transform.structured.match ops{["linalg.matmul", "arith.mulf"]} in %layer
        : (!transform.any_op) -> !transform.any_op
    transform.lane.fuse %ops : !transform.any_op
    transform.lane.set_schedule %ops {tile = [64, 64, 32]} : !transform.any_op
    %done = transform.lane.offload %layer target "sm90" explain : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
