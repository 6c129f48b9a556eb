// Only portable ops come out, and stock MLIR takes them to either vendor.
// RUN: lane-opt %s --lane-lower=target=generic -o %t
// RUN: FileCheck %s --input-file=%t --implicit-check-not=lane. --implicit-check-not=nvvm \
// RUN:   --implicit-check-not=rocdl --implicit-check-not="shuffle up" --implicit-check-not="shuffle down"
// RUN: mlir-opt %t --convert-gpu-to-nvvm --reconcile-unrealized-casts | FileCheck %s --check-prefix=STOCK -DOP=nvvm.shfl
// RUN: mlir-opt %t --convert-gpu-to-rocdl=chipset=gfx1100 --reconcile-unrealized-casts | FileCheck %s --check-prefix=STOCK -DOP=rocdl.ds_bpermute

// STOCK-NOT: {{= (gpu|arith|vector|math|builtin)\.}}
// STOCK: [[OP]]
// STOCK-NOT: {{= (gpu|arith|vector|math|builtin)\.}}
gpu.module @m {
  func.func @f(%v: f64, %n: i32, %p: i1) -> (f64, f64, i32, i64) {
    // CHECK: gpu.shuffle xor
    %a = lane.reduce add %v : f64
    // CHECK: gpu.shuffle idx
    %b = lane.scan maxnumf %v : f64
    %c = lane.sort %n : i32
    %d = lane.ballot %p
    return %a, %b, %c, %d : f64, f64, i32, i64
  }
}
