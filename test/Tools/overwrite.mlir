// No tool writes over a file that it reads, or one output over another, however it is spelled.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cp %s k.mlir && ln -s k.mlir soft.mlir && ln k.mlir hard.mlir

// DEFINE: %{refused} = 2>&1 | FileCheck %s
// DEFINE: %{twice} = 2>&1 | FileCheck %s --check-prefix=TWICE
// CHECK: error: {{.*}} would write to '{{.*}}', which is the {{input|program|file of argument 0}}; name another file
// TWICE: error: {{.*}} would write to '{{.*}}', which is also where {{.*}} writes

// RUN: not lane-compile k.mlir --target sm90 -o k.mlir %{refused}
// RUN: not lane-compile soft.mlir --target sm90 -o %t/./k.mlir %{refused}
// RUN: not lane-compile k.mlir --target sm90 -o hard.mlir %{refused}
// RUN: not lane-compile - --target sm90 -o k.mlir < k.mlir %{refused}
// RUN: not lane-compile k.mlir --target sm90 --explain=soft.mlir %{refused}
// RUN: not lane-compile k.mlir --target sm90 --explain=new -o ./new %{twice}

// RUN: not lane-opt k.mlir --lane-lower=target=sm90 -o ./k.mlir %{refused}
// RUN: not lane-opt k.mlir --lane-lower="explain-svg=./k.mlir target=sm90" %{refused}
// RUN: not mlir-opt k.mlir --load-dialect-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(lane-lower{target=sm90 explain-svg=./k.mlir})' 2>&1 | grep "would replace the source"

// DEFINE: %{k} = --entry k --block 1
// RUN: lane-run k.mlir %{k} --arg 1xi32 --arg 1xi32 --out 0=x.npy --out 1=y.npy
// RUN: not lane-run k.mlir %{k} --arg x.npy --arg y.npy --out 1=soft.mlir %{refused}
// RUN: not lane-run k.mlir %{k} --arg x.npy --arg y.npy --out 1=./x.npy %{refused}
// RUN: not lane-run k.mlir %{k} --arg x.npy --arg y.npy --out 0=z.npy --out 1=./z.npy %{twice}
// RUN: lane-compile k.mlir --target sm90 --emit shared -o k.so
// RUN: not lane-launch k.so %{k} --arg x.npy --arg y.npy --out 1=./k.so %{refused}
// RUN: diff %s k.mlir

// An argument may go back to its own file, and any number of them to a device.
// RUN: lane-run k.mlir %{k} --arg x.npy --arg y.npy --out 1=./y.npy
// RUN: lane-run k.mlir %{k} --arg x.npy --arg y.npy --out 0=/dev/zero --out 1=/dev/zero
// RUN: lane-run k.mlir %{k} --arg x.npy --arg y.npy | FileCheck %s --check-prefix=THRICE
// THRICE: argument 1:
// THRICE: [3]

// One of several objects would get the input's name.
// RUN: sed 's/^gpu.module @m/gpu.module @other {} &/' k.mlir > two.m.sm90.mlir
// RUN: not lane-compile two.m.sm90.mlir --target sm90 -o two.mlir %{refused}

gpu.module @m {
  gpu.func @k(%x: memref<1xi32>, %y: memref<1xi32>) kernel {
    %t = gpu.thread_id x
    %one = arith.constant 1 : i32
    %old = memref.atomic_rmw addi %one, %y[%t] : (i32, memref<1xi32>) -> i32
    gpu.return
  }
}
