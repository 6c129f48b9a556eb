// The tools parse these ops, and the plugin knows them by name alone.
// RUN: split-file %s %t
// RUN: lane-opt %t/cache.mlir --lane-prepare-tensors --lane-form-fusions | FileCheck %t/cache.mlir
// RUN: lane-opt %t/cache.mlir | mlir-opt --load-dialect-plugin=%plugin --allow-unregistered-dialect --pass-pipeline='builtin.module(lane-prepare-tensors,lane-form-fusions)' | FileCheck %t/cache.mlir
// RUN: lane-opt %t/window.mlir --lane-prepare-tensors | FileCheck %t/window.mlir
// RUN: not lane-compile %t/other.mlir --offload --target sm90 2>&1 | FileCheck %t/other.mlir
// RUN: lane-opt %t/invalid.mlir --lane-prepare-tensors --split-input-file --verify-diagnostics

//--- cache.mlir
// An index that counts along a row is no lookup.
// CHECK: lane_fuse.fusion "map"
// CHECK: %[[COLUMN:.*]] = lane_fuse.axis
// CHECK: cf.assert
// CHECK: lane_fuse.write {{.*}}[symbol({{.*}}), %[[COLUMN]]]
// CHECK-NOT: lane_fuse.fusion
func.func @cache(%old: tensor<50x16xf32> {lane.donate = 0}, %at: i64, %token: tensor<16xf32>) -> tensor<50x16xf32> {
  %rows = tensor.splat %at : tensor<16x1xi64>
  %columns = tensor.generate {
  ^bb0(%i: index, %j: index):
    %own = arith.index_cast %i : index to i64
    tensor.yield %own : i64
  } : tensor<16x1xi64>
  %both = tensor.concat dim(1) %rows, %columns : (tensor<16x1xi64>, tensor<16x1xi64>) -> tensor<16x2xi64>
  %new = tm_tensor.scatter {dimension_map = array<i64: 0, 1>} unique_indices(false)
      ins(%token, %both : tensor<16xf32>, tensor<16x2xi64>) outs(%old : tensor<50x16xf32>) {
  ^bb0(%update: f32, %current: f32):
    tm_tensor.yield %update : f32
  } -> tensor<50x16xf32>
  return %new : tensor<50x16xf32>
}

//--- window.mlir
// CHECK: lane.tensor_scan dimension(1) from
// CHECK-NOT: "reduction"
func.func @window(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<4x100xf32>
  %padded = tensor.pad %x low[0, 99] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<4x100xf32> to tensor<4x199xf32>
  %window = tensor.empty() : tensor<100xf32>
  %sums = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, j + k)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%padded, %window : tensor<4x199xf32>, tensor<100xf32>) outs(%zeros : tensor<4x100xf32>) {
  ^bb0(%term: f32, %unused: f32, %old: f32):
    %sum = arith.addf %old, %term : f32
    linalg.yield %sum : f32
  } -> tensor<4x100xf32>
  return %sums : tensor<4x100xf32>
}

//--- other.mlir
func.func @other(%x: tensor<8xf32>, %stage: index) -> tensor<8xf32> {
  // CHECK: other.mlir:[[@LINE+1]]:10: error: 'iree_linalg_ext.fft' op cannot be offloaded. Of this dialect, offloading takes attention, gather, scan, scatter, sort, topk on tensors; let the front end decompose
  %y:2 = iree_linalg_ext.fft ins(%stage : index) outs(%x, %x : tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>, tensor<8xf32>
  return %y#0 : tensor<8xf32>
}

//--- invalid.mlir
func.func @region(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{needs a region that takes ('f32', 'f32') and yields 'i1'}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @memory(%x: memref<8xf32>) {
  // expected-error @+1 {{is offloaded only on ranked tensors, with a result for each output}}
  tm_tensor.sort dimension(0) outs(%x : memref<8xf32>)
  return
}

// -----

func.func @syntax(%x: tensor<8xf32>) {
  // expected-error @+1 {{has no 'outs'. Of this dialect, offloading takes}}
  %y = iree_linalg_ext.map_store %x into %x
  return
}
