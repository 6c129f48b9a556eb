// RUN: lane-opt %s --lane-offload=target=sm90 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch --implicit-check-not=scf.forall

// The tiles of a product become the product again.
// CHECK: gpu.func @product_0
// CHECK-LABEL: func.func @tiles
// CHECK: gpu.launch_func {{.*}}@product_0
func.func @tiles(%a: tensor<512x64xf16>, %b: tensor<64x512xf16>) -> tensor<512x512xf32> {
  %zeros = arith.constant dense<0.0> : tensor<512x512xf32>
  %c = scf.forall (%i, %j) = (0, 0) to (512, 512) step (128, 64) shared_outs(%o = %zeros) -> tensor<512x512xf32> {
    %rows = tensor.extract_slice %a[%i, 0] [128, 64] [1, 1] : tensor<512x64xf16> to tensor<128x64xf16>
    %columns = tensor.extract_slice %b[0, %j] [64, 64] [1, 1] : tensor<64x512xf16> to tensor<64x64xf16>
    %old = arith.constant dense<0.0> : tensor<128x64xf32>
    %new = linalg.matmul ins(%rows, %columns : tensor<128x64xf16>, tensor<64x64xf16>) outs(%old : tensor<128x64xf32>) -> tensor<128x64xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %o[%i, %j] [128, 64] [1, 1] : tensor<128x64xf32> into tensor<512x512xf32>
    }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return %c : tensor<512x512xf32>
}

// -----

// All iterations read the same rows, which are no tile of a larger tensor.
// CHECK-LABEL: func.func @repeats
// CHECK: gpu.launch async {{.*}} = %c4, {{.*}} = %c256,
func.func @repeats(%x: tensor<8xf32>) -> tensor<32xf32> {
  %empty = tensor.empty() : tensor<32xf32>
  // expected-remark @below {{each iteration runs as plain loops in one workgroup}}
  %y = scf.forall (%i) = (0) to (32) step (8) shared_outs(%o = %empty) -> tensor<32xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %o[%i] [8] [1] : tensor<8xf32> into tensor<32xf32>
    }
  } {mapping = [#gpu.block<x>]}
  return %y : tensor<32xf32>
}

// -----

func.func private @log(index)

// The host picks one of two kernels, by the alignment of the row.
// CHECK-LABEL: func.func @calls
// CHECK: scf.forall
// CHECK-COUNT-2: gpu.launch_func
// CHECK: call @log
func.func @calls(%x: memref<4x8xf32>, %value: f32) {
  // expected-remark-re @below {{this loop stays on the host, {{.*}} 'func.call' at line {{.*}} cannot move into a kernel}}
  scf.forall (%i) in (4) {
    %row = memref.subview %x[%i, 0] [1, 8] [1, 1] : memref<4x8xf32> to memref<1x8xf32, strided<[8, 1], offset: ?>>
    linalg.fill ins(%value : f32) outs(%row : memref<1x8xf32, strided<[8, 1], offset: ?>>)
    func.call @log(%i) : (index) -> ()
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// CHECK-LABEL: func.func @in_turn
// CHECK: scf.for
// CHECK-COUNT-2: gpu.launch_func
func.func @in_turn(%x: memref<4x8xf32>, %value: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  // expected-remark @below {{each iteration launches its own kernels for its tile}}
  scf.for %i = %c0 to %c4 step %c1 {
    %row = memref.subview %x[%i, 0] [1, 8] [1, 1] : memref<4x8xf32> to memref<1x8xf32, strided<[8, 1], offset: ?>>
    linalg.fill ins(%value : f32) outs(%row : memref<1x8xf32, strided<[8, 1], offset: ?>>)
  }
  return
}
