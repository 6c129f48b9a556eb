// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: memref<64x64xf16, 1>, %b: memref<64x64xf16, #gpu.address_space<global>>) {
  %0 = lane.descriptor %a : memref<64x64xf16, 1> -> !lane.descriptor<64x64xf16>
  %1 = lane.descriptor %b : memref<64x64xf16, #gpu.address_space<global>> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<64x64xf16, #gpu.address_space<workgroup>>) {
  // expected-error @+1 {{needs a memref in global memory, but has one in #gpu.address_space<workgroup>}}
  %d = lane.descriptor %m : memref<64x64xf16, #gpu.address_space<workgroup>> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<64x64xf16, #gpu.address_space<private>>) {
  // expected-error @+1 {{needs a memref in global memory, but has one in #gpu.address_space<private>}}
  %d = lane.descriptor %m : memref<64x64xf16, #gpu.address_space<private>> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<64x64xf16, 3>) {
  // expected-error @+1 {{needs a memref in global memory, but has one in 3}}
  %d = lane.descriptor %m : memref<64x64xf16, 3> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<64x64xf16, #nvvm.memory_space<shared>>) {
  // expected-error @+1 {{needs a memref in global memory, but has one in #nvvm.memory_space<shared>}}
  %d = lane.descriptor %m : memref<64x64xf16, #nvvm.memory_space<shared>> -> !lane.descriptor<64x64xf16>
  return
}
