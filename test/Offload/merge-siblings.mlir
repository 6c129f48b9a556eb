// RUN: lane-opt %s --lane-prepare-tensors --lane-form-fusions --lane-merge-siblings | lane-opt | FileCheck %s

!t = tensor<64x64xf32>
!wide = tensor<64x128xf32>
!row = tensor<64xf32>

// What needs the first product waits for the last.
// CHECK-LABEL: func.func @projections
// CHECK: :3 = lane_fuse.fusion "product"
// CHECK-COUNT-3: lane_fuse.reduce
// CHECK: lane_fuse.fusion "rows"
func.func @projections(%x: !t, %a: !t, %b: !t, %c: !t, %start: !row) -> (!row, !t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %q = linalg.matmul ins(%x, %a : !t, !t) outs(%zeros : !t) -> !t
  %s = linalg.reduce { arith.addf } ins(%q : !t) outs(%start : !row) dimensions = [1]
  %k = linalg.matmul ins(%x, %b : !t, !t) outs(%zeros : !t) -> !t
  %v = linalg.matmul ins(%x, %c : !t, !t) outs(%zeros : !t) -> !t
  return %s, %k, %v : !row, !t, !t
}

// CHECK-LABEL: func.func @one_read
// CHECK: :2 = lane_fuse.fusion "map"
// CHECK: %[[X:.*]] = lane_fuse.read
// CHECK: math.sin %[[X]]
// CHECK: math.cos %[[X]]
func.func @one_read(%x: !t) -> (!t, !t) {
  %s = math.sin %x : !t
  %c = math.cos %x : !t
  return %s, %c : !t, !t
}

// CHECK-LABEL: func.func @parts
// CHECK: :2 = lane_fuse.fusion "map"
// CHECK: to output 0
// CHECK-NEXT: }, {
// CHECK: to output 1
func.func @parts(%x: !t, %y: !row) -> (!t, !row) {
  %s = math.sin %x : !t
  %c = math.cos %y : !row
  return %s, %c : !t, !row
}

// The first two slices lie apart, and the third meets both.
// CHECK-LABEL: func.func @slices
// CHECK: lane_fuse.fusion
// CHECK: }, {
// CHECK: lane_fuse.fusion
// CHECK-NOT: }, {
func.func @slices(%all: !row, %a: tensor<8xf32>, %b: tensor<8xf32>, %c: tensor<8xf32>) -> !row {
  %0 = tensor.insert_slice %a into %all[0][8][1] : tensor<8xf32> into !row
  %1 = tensor.insert_slice %b into %0[8][8][1] : tensor<8xf32> into !row
  %2 = tensor.insert_slice %c into %1[4][8][1] : tensor<8xf32> into !row
  return %2 : !row
}

// CHECK-LABEL: func.func @other_sizes
// CHECK: lane_fuse.fusion "product"
// CHECK: lane_fuse.fusion "product"{{.*}}It shares an input with the kernel of line {{[0-9]+}}, but their axes differ in size or in order
func.func @other_sizes(%x: !t, %a: !t, %b: !wide, %start: !wide) -> (!t, !wide) {
  %zeros = arith.constant dense<0.0> : !t
  %q = linalg.matmul ins(%x, %a : !t, !t) outs(%zeros : !t) -> !t
  %k = linalg.matmul ins(%x, %b : !t, !wide) outs(%start : !wide) -> !wide
  return %q, %k : !t, !wide
}
