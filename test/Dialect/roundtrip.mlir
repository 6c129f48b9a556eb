// Every op survives its custom form, the generic form and bytecode.
// RUN: lane-opt %s | lane-opt --mlir-print-local-scope | FileCheck %s
// RUN: lane-opt %s --mlir-print-op-generic | lane-opt --mlir-print-local-scope | FileCheck %s
// RUN: lane-opt %s --emit-bytecode | lane-opt --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @moves
func.func @moves(%v: f32, %n: i32, %list: vector<8xf32>) {
  // CHECK-NEXT: lane.shuffle xor %arg0, %arg1 cluster(size = 16) : f32
  %a:2 = lane.shuffle xor %v, %n cluster(size = 16) : f32
  // CHECK-NEXT: lane.shuffle idx %arg2, %arg1 uniform partial : vector<8xf32>
  %b:2 = lane.shuffle idx %list, %n uniform partial : vector<8xf32>
  // CHECK-NEXT: lane.permute %arg0 [1, 0, 3, 2] : f32
  %c = lane.permute %v [1, 0, 3, 2] : f32
  // CHECK-NEXT: lane.permute %arg0 [-1, 0, 1, 2] else %arg0 cluster(size = 8) : f32
  %d = lane.permute %v [-1, 0, 1, 2] else %v cluster(size = 8) : f32
  // CHECK-NEXT: lane.permute %arg0 affine_map<(d0)[s0] -> ((d0 + 1) mod s0)> : f32
  %e = lane.permute %v affine_map<(i)[n] -> ((i + 1) mod n)> : f32
  // CHECK-NEXT: lane.dpp row_shl(3) %arg0 else %arg0 {row_mask = 10 : i32} : f32
  %f = lane.dpp row_shl(3) %v else %v {row_mask = 10 : i32, bank_mask = 15 : i32} : f32
  // CHECK-NEXT: lane.dpp quad_perm(3, 2, 1, 0) %arg0 : f32
  %g = lane.dpp quad_perm(3, 2, 1, 0) %v : f32
  // CHECK-NEXT: lane.dpp row_mirror %arg0 : f32
  %h = lane.dpp row_mirror %v : f32
  // CHECK-NEXT: lane.relayout %arg2 row_major to col_major cluster(size = 4) : vector<8xf32>
  %i = lane.relayout %list row_major to col_major cluster(size = 4) : vector<8xf32>
  return
}

// CHECK-LABEL: @collectives
func.func @collectives(%v: f32, %n: i32, %p: i1, %keys: vector<2xf32>, %ids: vector<2xi32>) {
  // CHECK-NEXT: lane.reduce add %arg0 cluster(size = 16, stride = 2) partial fastmath<nnan> : f32
  %a = lane.reduce add %v cluster(size = 16, stride = 2) partial fastmath<nnan> : f32
  // CHECK-NEXT: lane.reduce add %arg0 workgroup : f32
  %b = lane.reduce add %v workgroup : f32
  // CHECK-NEXT: lane.scan add %arg0 exclusive reverse segments %arg2 cluster(size = 16) partial fastmath<nsz> : f32
  %c = lane.scan add %v exclusive reverse segments %p cluster(size = 16) partial fastmath<nsz> : f32
  // CHECK-NEXT: lane.scan %arg1 exclusive identity(%arg1 : i32) total : i32 {
  // CHECK-NEXT: ^bb0(%[[L:.*]]: i32, %{{.*}}: i32):
  // CHECK-NEXT: lane.yield %[[L]] : i32
  // CHECK-NEXT: }
  %d:2 = lane.scan %n exclusive identity(%n : i32) total : i32 {
  ^bb0(%left: i32, %right: i32):
    lane.yield %left : i32
  }
  // CHECK-NEXT: lane.reduce_scatter add %arg3 cluster(size = 8) : vector<2xf32>
  %e = lane.reduce_scatter add %keys cluster(size = 8) : vector<2xf32>
  // CHECK-NEXT: lane.arg_reduce maxnumf %arg0, %arg1 : f32, i32
  %f:2 = lane.arg_reduce maxnumf %v, %n : f32, i32
  // CHECK-NEXT: lane.sort %arg1 descending unsigned cluster(size = 8) : i32
  %g = lane.sort %n descending unsigned cluster(size = 8) : i32
  // CHECK-NEXT: lane.sort %arg0 with %arg1 : f32, i32
  %h:2 = lane.sort %v with %n : f32, i32
  // CHECK-NEXT: lane.top_k 8 %arg3 with %arg4 : vector<2xf32>, vector<2xi32>
  %i:2 = lane.top_k 8 %keys with %ids : vector<2xf32>, vector<2xi32>
  // CHECK-NEXT: lane.ballot %arg2
  %j = lane.ballot %p
  // CHECK-NEXT: lane.any %arg2 partial
  %k = lane.any %p partial
  // CHECK-NEXT: lane.all %arg2 cluster(size = 4)
  %l = lane.all %p cluster(size = 4)
  // CHECK-NEXT: lane.match %arg1 : i32
  %m = lane.match %n : i32
  return
}

// CHECK-LABEL: @queries
// CHECK-SAME: lane.target = #lane.target<"gfx1100", wave = 64>
// CHECK-SAME: [#lane.layout<row_major>, #lane.major<mn>, #lane.swizzle<swizzle_128b>]
func.func @queries(%m: memref<?x?xf16, strided<[?, 1]>>) attributes {
    lane.target = #lane.target<"gfx1100", wave = 64>,
    test.enums = [#lane.layout<row_major>, #lane.major<mn>, #lane.swizzle<swizzle_128b>]} {
  // CHECK-NEXT: lane.is_layout row_major %arg0 : memref<?x?xf16, strided<[?, 1]>>
  %a = lane.is_layout row_major %m : memref<?x?xf16, strided<[?, 1]>>
  // CHECK-NEXT: lane.is_major k of a %arg0 : memref<?x?xf16, strided<[?, 1]>>
  %b = lane.is_major k of a %m : memref<?x?xf16, strided<[?, 1]>>
  // CHECK-NEXT: lane.target_is vendor "amd"
  %c = lane.target_is vendor "amd"
  return
}
