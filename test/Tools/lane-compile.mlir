// A failure leaves the output as it was.
// RUN: echo precious > %t.s
// RUN: not lane-compile %s --target sm90 -o %t.s 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: grep precious %t.s
// RUN: not lane-opt %s --lane-lower=target=sm90 -o %t.s 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: grep precious %t.s

// RUN: not lane-compile %t.missing --target sm90 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: cannot read {{.*}}.missing: No such file

// RUN: not lane-compile %s --target gfx942 -o %t.missing/k.s 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: cannot write {{.*}}k.s{{.*}}No such file

// RUN: echo "module {}" | not lane-compile --target sm90 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: error: the input has no kernel

// RUN: lane-compile --list-targets | FileCheck %s --check-prefix=CHIPS
// CHIPS: gfx950 {{.*}} wave 64 {{.*}} permlane32_swap

gpu.module @m {
  gpu.func @k(%v: f32, %out: memref<f32>) kernel {
    // ERROR: lane-compile.mlir:[[@LINE+1]]:10: error:
    %r = lane.reduce add %v cluster(size = 64) : f32
    memref.store %r, %out[] : memref<f32>
    gpu.return
  }
}
