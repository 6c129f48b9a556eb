// A kernel that spills says so, and one that does not says nothing.
// RUN: lane-compile %s --target gfx942 -o %t.s 2>&1 | FileCheck %s --implicit-check-not=remark
// RUN: %if ptxas %{ lane-compile %s --target sm90 --emit bin -o %t.cubin 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=remark --implicit-check-not=warning %}

// RUN: lane-compile %s --target gfx942 -o %t.s --remarks-filter-missed=lane-compile \
// RUN:   --remark-format=yaml --remarks-output-file=%t.yaml 2>&1 | count 0
// RUN: FileCheck %s --check-prefix=YAML < %t.yaml
// YAML: --- !Missed
// YAML: Name: Spill

!value = vector<160xf32>
gpu.module @m {
  gpu.func @fine() kernel { gpu.return }

  // CHECK: spills.mlir:[[@LINE+1]]:3: remark: this kernel spills {{[1-9][0-9]* (bytes of )?}}registers to memory
  gpu.func @crowded(%m: memref<?x!value>, %other: index) kernel
      attributes {known_block_size = array<i32: 1024, 1, 1>} {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<?x!value>
    gpu.barrier
    %square = arith.mulf %v, %v : !value
    memref.store %square, %m[%other] : memref<?x!value>
    gpu.return
  }
}
