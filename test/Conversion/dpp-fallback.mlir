// Only LLVM finds that this operand is a constant, which gfx1100 forbids beside DPP.
// RUN: lane-compile %s --target gfx1100 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t
// RUN: lane-compile %s --target gfx1100 --emit bin -o %t.hsaco
// RUN: llvm-objdump --disassemble %t.hsaco | FileCheck %s

// CHECK-NOT: v_add{{.*}}dpp
// CHECK-COUNT-2: v_mov_b32_dpp
// CHECK-NOT: v_add{{.*}}dpp
// REMARK: dpp-fallback.mlir:[[@LINE+1]]:1: remark: LLVM folded a DPP move into an instruction that gfx1100 lacks
gpu.module @m {
  gpu.func @k(%m: memref<64xi64>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi64>
    %moved = lane.permute %v [1, 0] : i64
    %limit = arith.constant 4096 : index
    %always = arith.cmpi ult, %t, %limit : index
    %one = arith.extui %always : i1 to i64
    %sum = arith.addi %moved, %one : i64
    memref.store %sum, %m[%t] : memref<64xi64>
    gpu.return
  }
}
