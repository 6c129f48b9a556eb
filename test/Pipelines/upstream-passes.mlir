// What upstream's own passes leave of a program on tensors runs as it is.
// RUN: not lane-run %s 2>&1 | FileCheck %s --check-prefix=TENSOR
// RUN: lane-opt %s --one-shot-bufferize=bufferize-function-boundaries --buffer-deallocation-pipeline -o %t
// RUN: lane-run %t | FileCheck %s
// RUN: lane-opt %t --convert-linalg-to-parallel-loops --async-parallel-for="num-workers=2 min-task-size=1" | lane-run | FileCheck %s
// RUN: lane-opt %t --convert-linalg-to-parallel-loops --gpu-map-parallel-loops --convert-parallel-loops-to-gpu \
// RUN:   --gpu-kernel-outlining --gpu-async-region | lane-run --target gfx942 | FileCheck %s

func.func @main() {
  %zero = arith.constant 0 : index
  %none = arith.constant 0.0 : f32
  // TENSOR: :[[@LINE+1]]:8: error: {{.*}} first run one-shot-bufferize
  %a = arith.constant dense<[[1.0, 4.0], [16.0, 64.0]]> : tensor<2x2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %roots = linalg.rsqrt ins(%a : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  %sums = linalg.matmul ins(%a, %roots : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: ( ( 3, 5 ), ( 48, 80 ) )
  %all = vector.transfer_read %sums[%zero, %zero], %none : tensor<2x2xf32>, vector<2x2xf32>
  vector.print %all : vector<2x2xf32>
  return
}
