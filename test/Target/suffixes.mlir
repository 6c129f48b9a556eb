// RUN: split-file %s %t

// Lane ops keep to the suffix that is named.
// RUN: lane-compile %t/max.mlir --target sm_100 2>&1 | FileCheck %s --check-prefix=PLAIN --implicit-check-not=warning
// PLAIN: .target sm_100{{$}}
// PLAIN: redux.sync.max.{{[su]}}32
// RUN: lane-compile %t/max.mlir --target sm_100f 2>&1 | FileCheck %s --check-prefix=FAMILY --implicit-check-not=warning
// FAMILY: .version 8.8
// FAMILY: .target sm_100f
// FAMILY: redux.sync.max.f32

// What needs a suffix gets the least that will do, with a warning.
// RUN: lane-compile %t/raw.mlir --target sm_100 2>&1 | FileCheck %s --check-prefix=RAW
// RAW: raw.mlir:4:10: warning: redux_f32 needs sm_100f, so this code is for that target in place of sm_100, and runs on no chip of a later family; name sm_100f to accept this
// RAW: .target sm_100f
// RUN: lane-compile %root/examples/matmul.mlir --target sm_90 2>&1 | FileCheck %s --check-prefix=TILES --implicit-check-not=warning
// TILES: matmul.mlir:{{.*}}warning: {{.*}} needs sm_90a, so this code is for that target in place of sm_90, and runs on no later chip
// TILES: .target sm_90a
// TILES: wgmma.mma_async

// The attached target says what the code is for, in a pipeline of the user's too.
// RUN: lane-opt %t/large.mlir --lane-lower 2>&1 | FileCheck %s --check-prefix=LARGE
// RUN: lane-opt %t/large.mlir --lane-compile=format=assembly 2>&1 | FileCheck %s --check-prefixes=LARGE,PTX
// RUN: lane-opt %t/large.mlir --lane-compile="target=sm_90a format=assembly" 2>&1 | FileCheck %s --check-prefix=PTX --implicit-check-not=warning
// LARGE: large.mlir:2:3: warning: declaring over 48 KiB of workgroup memory needs sm_90a
// LARGE: #nvvm.target<chip = "sm_90a"
// PTX: .target sm_90a

// Before sm90 no suffix allows it.
// RUN: sed s/sm_90/sm_80/ %t/large.mlir > %t/old.mlir
// RUN: not lane-compile %t/old.mlir 2>&1 | FileCheck %s --check-prefix=OLD -DKIND=error
// RUN: lane-run %t/old.mlir --entry k --block 1 2>&1 | FileCheck %s --check-prefix=OLD -DKIND=warning
// OLD: old.mlir:2:3: [[KIND]]: this kernel declares 49156 bytes of workgroup memory, but sm80 lets it declare 49152

// Each attached suffix gets an object and a file of its own.
// RUN: sed 's/@m/@m [#nvvm.target<chip = "sm_100">, #nvvm.target<chip = "sm_100a">]/' %t/max.mlir > %t/both.mlir
// RUN: lane-compile %t/both.mlir -o %t/k.s
// RUN: FileCheck %s --check-prefix=PLAIN < %t/k.m.sm100.s
// RUN: grep "target sm_100a" %t/k.m.sm100-2.s
// RUN: lane-compile %t/both.mlir --target sm_100 | FileCheck %s --check-prefix=PLAIN --implicit-check-not=sm_100a

// Neither the compiler nor the simulator gives an old chip a new instruction.
// RUN: sed 's/fmax/add/; s/f32/i32/g' %t/raw.mlir > %t/sum.mlir
// RUN: not lane-compile %t/sum.mlir --target sm75 2>&1 | FileCheck %s --check-prefix=REDUX
// RUN: not lane-run %t/sum.mlir --target sm75 --entry k --block 32 --arg i32=1 --arg 1xi32 2>&1 | FileCheck %s --check-prefix=REDUX
// REDUX: error: {{.*(needs the feature 'redux', which sm75 lacks|sm75 has no redux)}}

//--- max.mlir
gpu.module @m {
  gpu.func @k(%v: f32, %out: memref<f32>) kernel {
    %r = lane.reduce maxnumf %v : f32
    memref.store %r, %out[] : memref<f32>
    gpu.return
  }
}

//--- raw.mlir
gpu.module @m {
  gpu.func @k(%v: f32, %out: memref<1xf32>) kernel {
    %all = arith.constant -1 : i32
    %r = nvvm.redux.sync fmax %v, %all : f32 -> f32
    %c0 = arith.constant 0 : index
    memref.store %r, %out[%c0] : memref<1xf32>
    gpu.return
  }
}

//--- large.mlir
gpu.module @m [#nvvm.target<chip = "sm_90">] {
  gpu.func @k() workgroup(%own: memref<12289xf32, #gpu.address_space<workgroup>>) kernel {
    gpu.return
  }
}
