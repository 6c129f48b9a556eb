// RUN: lane-opt %s --lane-offload="target=sm90 explain" 2>%t.remarks | FileCheck %s --implicit-check-not=linalg.
// RUN: FileCheck %s --check-prefix=SAID < %t.remarks

// Stock mlir-opt gives the same, and lane-compile takes it with no flag.
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --pass-pipeline='builtin.module(lane-offload{target=sm90})' -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: lane-compile %t.mlir 2>&1 | FileCheck %s --check-prefix=PTX --implicit-check-not=warning

// CHECK: gpu.module @offloaded attributes {lane.target = #lane.target<"sm_90a"
// CHECK: gpu.func @product_0{{.*}}lane.internal
// CHECK: lane.mma
// CHECK: gpu.func @rows_1
// CHECK: lane.reduce
// CHECK: func.func @f(%{{.*}}: memref<512x64xf16> {lane.tensor}, %{{.*}}: memref<64x256xf16> {lane.tensor}, %{{.*}}: memref<512x256xf32> {lane.result})
// CHECK: lane.workspace

// PTX: griddepcontrol.wait
// PTX: wgmma.mma_async
func.func @f(%x: tensor<512x64xf16>, %w: tensor<64x256xf16>) -> tensor<512x256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<512x256xf32>
  // SAID: explain.mlir:[[@LINE+1]]:{{.*}} offloaded to sm90 as a product: wgmma multiplies tiles of {{.*}}. It is stored, as
  %y = linalg.matmul ins(%x, %w : tensor<512x64xf16>, tensor<64x256xf16>) outs(%zeros : tensor<512x256xf32>) -> tensor<512x256xf32>
  // SAID: explain.mlir:[[@LINE+1]]:{{.*}} as a reduction that fuses 4 ops {{.*}}: 16 thread(s) share each row, and keep it in registers, loading 4 element(s) at a time{{$}}
  %z = linalg.softmax {lane.schedule = {threads = 16}} dimension(1) ins(%y : tensor<512x256xf32>) outs(%zeros : tensor<512x256xf32>) -> tensor<512x256xf32>
  return %z : tensor<512x256xf32>
}
