// Each pass loads the dialects that it creates.
// RUN: lane-opt %s --lane-lower=target=gfx942 | FileCheck %s -DOP=rocdl.
// RUN: lane-opt %s --lane-lower=target=sm90 | FileCheck %s -DOP=nvvm.
// RUN: lane-opt %s --lane-lower=target=generic | FileCheck %s -DOP=gpu.shuffle
// RUN: lane-opt %s --lane-compile=target=sm90 | FileCheck %s -DOP=nvvm.

// CHECK: [[OP]]
func.func @f(%v: vector<2xf16>, %p: i1, %m: memref<?x?xf32, strided<[?, ?]>>)
    -> (vector<2xf16>, vector<2xf16>, vector<2xf16>, i64, i1) {
  %a = lane.reduce add %v workgroup : vector<2xf16>
  %b = lane.scan maximumf %v segments %p : vector<2xf16>
  %c = lane.sort %v : vector<2xf16>
  %d = lane.ballot %p
  %e = lane.is_layout row_major %m : memref<?x?xf32, strided<[?, ?]>>
  return %a, %b, %c, %d, %e : vector<2xf16>, vector<2xf16>, vector<2xf16>, i64, i1
}
