// REQUIRES: ptxas

// What ptxas gives as mere information reaches the user, at the kernel that it concerns.
// RUN: lane-compile %s --target sm90 --emit bin -o %t.cubin 2>&1 | FileCheck %s

// RUN: lane-compile %root/examples/matmul.mlir --target sm90 --emit bin -o %t.cubin 2>&1 | not grep ptxas:

gpu.module @m {
  gpu.func @fine() kernel { gpu.return }

  // The call forces each wgmma to end before the next starts.
  // CHECK: ptxas.mlir:[[@LINE+1]]:3: warning: ptxas: {{.*}}Potential Performance Loss: wgmma.mma_async instructions are serialized
  gpu.func @serial(%tile: i64, %out: memref<f32>) kernel {
    %sums = llvm.inline_asm has_side_effects
      "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, $4, $4, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;",
      "=f,=f,=f,=f,l" %tile : (i64) -> !llvm.struct<(f32, f32, f32, f32)>
    gpu.printf "in flight"
    llvm.inline_asm has_side_effects "wgmma.wait_group.sync.aligned 0;", "" : () -> ()
    %sum = llvm.extractvalue %sums[0] : !llvm.struct<(f32, f32, f32, f32)>
    memref.store %sum, %out[] : memref<f32>
    gpu.return
  }
}
