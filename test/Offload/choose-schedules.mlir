// RUN: lane-opt %s --lane-prepare-tensors --lane-form-fusions --lane-merge-siblings --lane-assign-buffers \
// RUN:     --lane-choose-schedules=target=sm90 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @branches
// CHECK: scf.if
// CHECK-NEXT: lane_fuse.fusion "map" schedule({repeats = 2 : i64, width = 4 : i64}){{.*}}target = #lane.target<"sm_90a"
// CHECK: } else {
// CHECK-NEXT: lane_fuse.fusion "map" schedule({repeats = 8 : i64, width = 1 : i64})
func.func @branches(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @odd_rows
// CHECK: lane_fuse.fusion "map" schedule{{.*}}copies
// CHECK: lane_fuse.fusion "product" schedule({{.*}}tile = [64, 128, 64]}) with(%c4
func.func @odd_rows(%a: tensor<256x1001xf16>, %b: tensor<1001x256xf16>, %c: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %y = linalg.matmul {lane.schedule = {tile = [64, 128, 64], split = 4}}
      ins(%a, %b : tensor<256x1001xf16>, tensor<1001x256xf16>) outs(%c : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}

// -----

// Large siblings are faster with wide tiles of their own.
// CHECK-LABEL: func.func @large_siblings
// CHECK-COUNT-3: lane_fuse.fusion "product"
!t = tensor<8192x8192xbf16>
func.func @large_siblings(%x: !t, %a: !t, %b: !t, %c: !t) -> (!t, !t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %q = linalg.matmul ins(%x, %a : !t, !t) outs(%zeros : !t) -> !t
  %k = linalg.matmul ins(%x, %b : !t, !t) outs(%zeros : !t) -> !t
  %v = linalg.matmul ins(%x, %c : !t, !t) outs(%zeros : !t) -> !t
  return %q, %k, %v : !t, !t, !t
}

// -----

func.func @too_many(%x: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{its repeats must be from 1 to 8, but is 9}}
  %y = math.exp %x {lane.schedule = {repeats = 9}} : tensor<64xf32>
  return %y : tensor<64xf32>
}
