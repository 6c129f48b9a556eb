// ptxas converts the value of a float whose low bits are stored, unless the
// register is copied first.
// RUN: lane-compile %s --target sm90 --emit asm | FileCheck %s

// CHECK: add.rn.f32 [[SUM:%r[0-9]+]],
// CHECK: mov.b32 %copy0, [[SUM]];
// CHECK-NEXT: st.global.b16 {{.*}}, %copy0;
// CHECK: st.global.b32 {{.*}}, [[SUM]];
gpu.module @m {
  gpu.func @k(%x: f32, %low: memref<i16>, %whole: memref<f32>) kernel {
    %sum = arith.addf %x, %x : f32
    %bits = arith.bitcast %sum : f32 to i32
    %half = arith.trunci %bits : i32 to i16
    memref.store %half, %low[] : memref<i16>
    memref.store %sum, %whole[] : memref<f32>
    gpu.return
  }
}
