// RUN: not lane-run %s 2>&1 | FileCheck %s

func.func @main() {
  %m = memref.alloc() : memref<4xf32>
  %c = memref.alloc() : memref<4xf32>
  // CHECK: unlowered-op.mlir:[[@LINE+1]]:8: error: 'bufferization.clone' op has no lowering to LLVM here
  %r = bufferization.clone %m : memref<4xf32> to memref<4xf32>
  memref.copy %r, %c : memref<4xf32> to memref<4xf32>
  return
}
