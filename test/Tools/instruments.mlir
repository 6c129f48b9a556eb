// Every tool shows each step of lowering to MLIR's instruments.
// DEFINE: %{flags} = --mlir-print-ir-after-all --mlir-timing --mlir-pass-statistics
// DEFINE: %{plugin} = mlir-opt %s --load-dialect-plugin=%plugin -o /dev/null \
// DEFINE:   --pass-pipeline='builtin.module(lane-lower{target=sm80})'
// RUN: lane-opt %s --lane-lower=target=sm80 %{flags} -o /dev/null 2>&1 | FileCheck %s
// RUN: lane-opt %s --lane-compile="target=sm80 format=assembly" %{flags} -o /dev/null 2>&1 | FileCheck %s
// RUN: %{plugin} %{flags} 2>&1 | FileCheck %s
// RUN: lane-compile %s --target sm80 %{flags} -o /dev/null 2>&1 | FileCheck %s
// RUN: lane-run %s --target sm80 --entry k --grid 1 --block 32 --arg 32xi32 %{flags} 2>&1 | FileCheck %s
// CHECK: (S) 1 kernels
// CHECK: (S) 1 lane ops
// CHECK: IR Dump After LaneSettlePass (lane-settle)
// CHECK: lane.reduce
// CHECK: IR Dump After LaneExpandTilesPass (lane-expand-tiles)
// CHECK: (S) 1 nvvm ops
// CHECK: IR Dump After LaneLowerCollectivesPass (lane-lower-collectives)
// CHECK: nvvm.redux
// CHECK: Execution time report
// CHECK: %) {{ *}}LaneSettlePass
// CHECK: %) {{ *}}LaneLowerCollectivesPass

// A reproducer names the step that failed, and fails in the same way.
// RUN: sed 's/%%v :/%%v cluster(size = 64) :/' %s > %t.mlir
// RUN: not lane-compile %t.mlir --target sm80 --mlir-disable-threading \
// RUN:   --mlir-pass-pipeline-local-reproducer --mlir-pass-pipeline-crash-reproducer=%t.again 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FAILURE
// RUN: FileCheck %s --check-prefix=REPRODUCER < %t.again
// RUN: not lane-opt %t.again --run-reproducer 2>&1 | FileCheck %s --check-prefix=FAILURE
// FAILURE: error: 'lane.reduce' op {{.*}}64
// REPRODUCER: pipeline: {{.*}}(lane-lower-collectives{

// A filter selects explanations, and none appear without one.
// DEFINE: %{save} = --remarks-filter=lane-lower --remark-format=yaml --remarks-output-file=%t.yaml
// RUN: rm -f %t.yaml && %{plugin} %{save} 2>&1 | count 0
// RUN: FileCheck %s --check-prefix=YAML < %t.yaml
// RUN: rm %t.yaml && lane-compile %s --target sm80 %{save} -o /dev/null 2>&1 | count 0
// RUN: FileCheck %s --check-prefix=YAML < %t.yaml
// RUN: lane-run %s --target sm80 --entry k --grid 1 --block 32 --arg 32xi32 \
// RUN:   --remarks-filter-passed='lane-.*' 2>&1 | FileCheck %s --check-prefix=PRINTED
// RUN: lane-opt %s --lane-lower=target=sm80 --remarks-filter=lane-offload -o /dev/null 2>&1 | count 0
// YAML: --- !Passed
// YAML: Pass: lane-lower
// YAML: Name: Instructions
// YAML: redux
// PRINTED: remark: [Passed] Instructions | Category:lane-lower {{.*}}redux

// RUN: not lane-compile %t.mlir --remark-format=yaml --remarks-output-file=%t.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OVERWRITE
// RUN: not lane-opt %t.mlir --remark-format=yaml --remarks-output-file=%t.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OVERWRITE
// OVERWRITE: --remarks-output-file would write to {{.*}} the input

gpu.module @m {
  gpu.func @k(%m: memref<32xi32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<32xi32>
    %sum = lane.reduce add %v : i32
    memref.store %sum, %m[%t] : memref<32xi32>
    gpu.return
  }
}
