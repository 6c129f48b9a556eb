// No pass moves an op to where other lanes are active, before or after lowering.
// DEFINE: %{motion} = --control-flow-sink --cse --loop-invariant-code-motion --canonicalize
// RUN: lane-opt %s %{motion} | FileCheck %s -DOP=lane.
// RUN: lane-opt %s --lane-lower=target=gfx942 %{motion} | FileCheck %s -DOP=rocdl.update.dpp
// RUN: lane-opt %s --lane-lower=target=gfx1100 %{motion} | FileCheck %s -DOP=rocdl.update.dpp
// RUN: lane-opt %s --lane-lower=target=sm90 %{motion} | FileCheck %s -DOP=nvvm.shfl
// RUN: lane-opt %s --one-shot-bufferize --buffer-deallocation-pipeline | FileCheck %s -DOP=lane.

// CHECK-LABEL: @not_sunk
// CHECK: [[OP]]
// CHECK: scf.if
// CHECK-NOT: [[OP]]
// CHECK: return
func.func @not_sunk(%v: f32, %out: memref<f32>) {
  %c1 = arith.constant 1 : i32
  %c16 = arith.constant 16 : index
  %lane = gpu.lane_id
  %low = arith.cmpi ult, %lane, %c16 : index
  %r, %ok = lane.shuffle xor %v, %c1 : f32
  scf.if %low {
    memref.store %r, %out[] : memref<f32>
  }
  return
}

// CHECK-LABEL: @not_hoisted
// CHECK-NOT: [[OP]]
// CHECK: scf.for
// CHECK: [[OP]]
func.func @not_hoisted(%v: f32, %rounds: index, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %rounds step %c1 {
    %r = lane.permute %v [1, 0] : f32
    memref.store %r, %out[%i] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @not_merged
// CHECK: [[OP]]
// CHECK: scf.if
// CHECK: [[OP]]
func.func @not_merged(%v: f32, %p: i1, %out: memref<f32>) -> f32 {
  %c1 = arith.constant 1 : i32
  %all, %ok = lane.shuffle xor %v, %c1 cluster(size = 2) : f32
  scf.if %p {
    %some, %also = lane.shuffle xor %v, %c1 cluster(size = 2) : f32
    memref.store %some, %out[] : memref<f32>
  }
  return %all : f32
}
