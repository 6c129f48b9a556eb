// RUN: lane-opt %s --split-input-file --verify-diagnostics

func.func @f(%m: memref<?x?xf16>, %n: index) {
  // expected-error @+1 {{needs a memref of images, 1 to 3 spatial dimensions and channels, but 'memref<?x?xf16>' has rank 2}}
  %d = lane.window_descriptor %m places [] strides [] before [] : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  // expected-error @+1 {{has 2 numbers for 'places'; it needs one for each spatial dimension of 'memref<?x?x?xf16>', which has 1}}
  %d = lane.window_descriptor %m places [%n, %n] strides [1] before [0] : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  // expected-error @+1 {{has 0 numbers for 'before'}}
  %d = lane.window_descriptor %m places [%n] strides [1] before [] : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  // expected-error @+1 {{has a stride of 0; it must be from 1 to 1048576}}
  %d = lane.window_descriptor %m places [%n] strides [0] before [0] : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  // expected-error @+1 {{has -2000000 for 'before'; it must be from -1048576 to 1048576}}
  %d = lane.window_descriptor %m places [%n] strides [1] before [-2000000] : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf32>, %n: index) {
  // expected-error @+1 {{has tiles of 'f16', but 'memref<?x?x?xf32>' has other elements}}
  %d = lane.window_descriptor %m places [%n] strides [1] before [0] : memref<?x?x?xf32> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?xf16>, %t: memref<?xi32>) {
  // expected-error @+1 {{needs a memref of rank 2 or more}}
  %d = lane.gather_descriptor %m rows %t : memref<?xf16>, memref<?xi32> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>, %t: memref<?xi16>) {
  // expected-error @+1 {{operand #1 must be 1D memref of 32-bit signless integer or 64-bit signless integer or index values}}
  %d = lane.gather_descriptor %m rows %t : memref<?x?xf16>, memref<?xi16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>, %t: memref<8xi32, 3>) {
  // expected-error @+1 {{needs a memref in global memory, but has one in 3}}
  %d = lane.gather_descriptor %m rows %t : memref<?x?xf16>, memref<8xi32, 3> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>, %t: memref<8xi32, affine_map<(i) -> (i mod 4)>>) {
  // expected-error @+1 {{needs a strided table}}
  %d = lane.gather_descriptor %m rows %t : memref<?x?xf16>, memref<8xi32, affine_map<(i) -> (i mod 4)>> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  %d = lane.window_descriptor %m places [%n] strides [1] before [0] : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  // expected-error @+1 {{has 2 indices for 'memref<?x?x?xf16>'; it needs 3}}
  %a = lane.acc_load %d(%n, %n) : !lane.descriptor<64x64xf16> -> !lane.acc<64x64xf16>
  return
}
