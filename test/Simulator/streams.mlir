// Two launches of one kernel take turns to count, so neither can end without the other.
// RUN: lane-run %s --target sm90 | FileCheck %s
// RUN: lane-run %s --target gfx942 | FileCheck %s
// RUN: not lane-run %s --target sm90 --entry alone --max-steps 100000 2>&1 | FileCheck %s --check-prefix=ALONE

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @count(%counter: memref<i32>, %first: i32) workgroup(%own: memref<i32, 3>) kernel {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %two = arith.constant 2 : i32
      %six = arith.constant 6 : i32
      scf.for %turn = %first to %six step %two : i32 {
        // Each launch must keep its own workgroup memory.
        memref.store %turn, %own[] : memref<i32, 3>
        scf.while : () -> () {
          %seen = memref.atomic_rmw addi %zero, %counter[] : (i32, memref<i32>) -> i32
          %mine = memref.load %own[] : memref<i32, 3>
          %waits = arith.cmpi ne, %seen, %mine : i32
          scf.condition(%waits)
        } do {
          scf.yield
        }
        %kept = memref.load %own[] : memref<i32, 3>
        gpu.printf "%d counts %d\n", %first, %kept : i32, i32
        %old = memref.atomic_rmw addi %one, %counter[] : (i32, memref<i32>) -> i32
      }
      gpu.return
    }
  }

  // CHECK: 0 counts 0
  // CHECK-NEXT: 1 counts 1
  // CHECK-NEXT: 0 counts 2
  // CHECK-NEXT: 1 counts 3
  // CHECK-NEXT: 0 counts 4
  // CHECK-NEXT: 1 counts 5
  // CHECK-NEXT: 6
  func.func @main() {
    %n = arith.constant 1 : index
    %even = arith.constant 0 : i32
    %odd = arith.constant 1 : i32
    %result = memref.alloc() : memref<i32>
    %counter = gpu.alloc() : memref<i32>
    gpu.memset %counter, %even : memref<i32>, i32
    %a = gpu.launch_func async @m::@count blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%counter : memref<i32>, %odd : i32)
    // This copy is queued behind a kernel that cannot end yet.
    %copied = gpu.memcpy async [%a] %result, %counter : memref<i32>, memref<i32>
    %b = gpu.launch_func async @m::@count blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%counter : memref<i32>, %even : i32)
    gpu.wait [%copied, %b]
    %total = memref.load %result[] : memref<i32>
    vector.print %total : i32
    return
  }

  // On one stream, the second launch never starts.
  // ALONE: streams.mlir:{{.*}} error: deadlock: this wait never ends
  func.func @alone() {
    %n = arith.constant 1 : index
    %even = arith.constant 0 : i32
    %odd = arith.constant 1 : i32
    %counter = gpu.alloc() : memref<i32>
    gpu.memset %counter, %even : memref<i32>, i32
    %a = gpu.launch_func async @m::@count blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%counter : memref<i32>, %odd : i32)
    gpu.launch_func [%a] @m::@count blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%counter : memref<i32>, %even : i32)
    return
  }
}
