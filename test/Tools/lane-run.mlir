// DEFINE: %{run} = lane-run %s --target gfx942 --entry k
// DEFINE: %{launch} = %{run} --grid 2 --block 2,2

// RUN: %{launch} --arg 2x4xi32 --arg i32=7 | FileCheck %s --check-prefix=ONCE
// ONCE: 7, 14, 21, 28
// ONCE: 7, 14, 21, 28

// IR that a program built may have no locations.
// RUN: lane-opt %s --strip-debuginfo --emit-bytecode | lane-run - --target gfx942 --entry k \
// RUN:   --grid 2 --block 2,2 --arg 2x4xi32 --arg i32=7 | FileCheck %s --check-prefix=ONCE

// RUN: %{launch} --arg 2x4xi32 --arg i32=7 --out 0=%t.npy | count 0
// RUN: %{launch} --arg %t.npy --arg i32=-1 | FileCheck %s --check-prefix=TWICE
// TWICE: 6, 12, 18, 24

// A run that fails saves nothing.
// RUN: cp %t.npy %t.before
// RUN: not %{run} --grid 3 --block 2,2 --arg 2x4xi32 --arg i32=1 --out 0=%t.npy
// RUN: diff %t.npy %t.before

// RUN: not %{launch} --arg 2x4xi32 2>&1 | FileCheck %s --check-prefix=ARITY
// ARITY: error: 'k' takes 2 arguments (memref<?x4xi32>, i32), but has 1
// RUN: not %{launch} --arg 2x5xi32 --arg i32=7 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: error: argument 0 is memref<?x4xi32>, but {{.*}}2x5xi32
// RUN: not %{launch} --arg 2x4xi32 --arg i32=seven 2>&1 | FileCheck %s --check-prefix=SCALAR
// SCALAR: error: argument 1 is i32, but 'seven' is not a value of i32
// RUN: head -c 140 %t.npy > %t.short.npy
// RUN: not %{launch} --arg %t.short.npy --arg i32=7 2>&1 | FileCheck %s --check-prefix=SHORT
// SHORT: short.npy: it is cut short
// RUN: not %{run} --arg 2x4xi32 --arg i32=7 2>&1 | FileCheck %s --check-prefix=BLOCK
// BLOCK: error: the kernel 'k' needs --block
// RUN: not lane-run %s 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: there is no kernel or public host function 'main'; give --entry one of: k

// RUN: not lane-run %s --device cuda --entry k --block 4 --arg 2x4xi32 --arg i32=7 2>&1 | FileCheck %s --check-prefix=NO-GPU
// RUN: lane-compile %s --target sm90 --emit shared -o %t.so
// RUN: not lane-launch %t.so --entry k --block 4 --arg 2x4xi32 --arg i32=7 2>&1 | FileCheck %s --check-prefix=NO-GPU
// NO-GPU: error: no {{(usable )?}}NVIDIA GPU

// RUN: lane-compile %s --target gfx942 --emit shared -o %t.so
// RUN: env LD_PRELOAD=%hip not lane-launch %t.so --entry k --block 4 --arg 2x4xi32 --arg i32=7 2>&1 | FileCheck %s --check-prefix=NO-AMD
// NO-AMD: error: no {{(usable )?}}AMD GPU

// A driver that is there, but is damaged or lacks a function, is told from a missing one.
// RUN: mkdir -p %t.drivers && cp %s %t.drivers/libamdhip64.so
// DEFINE: %{amd} = env LD_LIBRARY_PATH=%t.drivers LD_PRELOAD=%hip not lane-launch %t.so --entry k
// RUN: %{amd} 2>&1 | FileCheck %s --check-prefix=DAMAGED
// DAMAGED: error: no AMD GPU: its driver did not load: {{.*}}libamdhip64.so: invalid ELF header
// RUN: cp %hip %t.drivers/libamdhip64.so
// RUN: %{amd} 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: error: libamdhip64.so has no hipInit; update the driver

gpu.module @m {
  gpu.func @k(%m: memref<?x4xi32>, %step: i32) kernel {
    %row = gpu.block_id x
    %lane = gpu.lane_id
    %old = memref.load %m[%row, %lane] : memref<?x4xi32>
    %sum = lane.scan add %step cluster(size = 4) : i32
    %new = arith.addi %old, %sum : i32
    memref.store %new, %m[%row, %lane] : memref<?x4xi32>
    gpu.return
  }
}
