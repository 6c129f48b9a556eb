// ptxas misreads constant 8-bit floats in mma.sync, so each raw form has them hidden.
// RUN: lane-opt %s --lane-lower=target=sm90 | FileCheck %s
// RUN: lane-opt %s --lane-lower=target=sm120 | FileCheck %s --check-prefix=SM120

// SM120-NOT: arith.ori
!sums = !llvm.struct<(f32, f32, f32, f32)>

// CHECK-LABEL: @sparse
// CHECK-COUNT-4: arith.ori
// CHECK-NEXT: nvvm.mma.sp.sync {{.*}} sparseMetadata[%arg1] selector[%c0_i32]
func.func @sparse(%z: f32, %meta: i32) -> !sums {
  %w = arith.constant 0x38383838 : i32
  %first = arith.constant 0 : i32
  %r = nvvm.mma.sp.sync A[%w, %w] B[%w, %w] C[%z, %z, %z, %z] sparseMetadata[%meta] selector[%first]
      {multiplicandAPtxType = #nvvm.mma_type<e4m3>, multiplicandBPtxType = #nvvm.mma_type<e4m3>,
       shape = #nvvm.shape<m = 16, n = 8, k = 64>} : (i32, i32, f32) -> !sums
  return %r : !sums
}

// CHECK-LABEL: @text
// CHECK: %[[HIDDEN:.*]] = arith.ori
// CHECK-NEXT: nvvm.inline_ptx "mma.sync{{.*}}%[[HIDDEN]]
// CHECK-NOT: arith.ori
// CHECK: nvvm.inline_ptx "wgmma
func.func @text() {
  %w = arith.constant 0x38383838 : i32
  nvvm.inline_ptx "mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32 {$r0};" ro(%w : i32)
  nvvm.inline_ptx "wgmma.mma_async.sync.aligned.m64n8k32.f32.e5m2.e5m2 {$r0};" ro(%w : i32)
  return
}
