// RUN: lane-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a tile has the size 40; use a multiple of 16, from 16 to 256}}
func.func private @f(!lane.tile<40x64xf16>)

// -----

// expected-error @+1 {{a tile has two sizes, but this has 3}}
func.func private @f(!lane.acc<16x16x16xf32>)

// -----

// expected-error @+1 {{cannot multiply tiles of 'i64'; use f64, f32, f16, bf16, i8}}
func.func private @f(!lane.tile<64x64xi64>)

// -----

func.func @f(%m: memref<?x?xf16>) {
  // expected-error @+1 {{says col_major, but 'memref<?x?xf16>' is not}}
  %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x64xf16, col_major>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>) {
  // expected-error @+1 {{has 0 size operands; it needs one for each '?' of its result, which has 1}}
  %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<?x64xf16>
  return
}

// -----

func.func @f(%m: memref<?x?xi8>) {
  // expected-error @+1 {{cannot fill 'i8' with NaN}}
  %d = lane.descriptor %m {oob = #lane.oob<nan>} : memref<?x?xi8> -> !lane.descriptor<64x64xi8>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>) {
  // expected-error @+1 {{has interleave_16b, so needs a memref of images, slices, 1 to 3 spatial dimensions and 8 channels}}
  %d = lane.descriptor %m {interleave = #lane.interleave<interleave_16b>} : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
  return
}

// -----

func.func @f(%ring: !lane.ring<!lane.tile<64x64xf16>>, %i: index) {
  // expected-error @+1 {{has 2 lists of indices, but a stage has 1 tiles}}
  lane.ring_load %ring (%i, %i), (%i, %i) : !lane.ring<!lane.tile<64x64xf16>>
  return
}

// -----

func.func @f(%a: !lane.tile<64x32xf16>, %b: !lane.tile<32x64xf16>, %c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{they must be [M,K], [N,K] and [M,N]}}
  %r = lane.mma %a, %b, %c : !lane.tile<64x32xf16>, !lane.tile<32x64xf16>, !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%a: !lane.tile<64x64xi8>, %c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{cannot add products of 'i8' to 'f32'; use i32}}
  %r = lane.mma %a, %a, %c : !lane.tile<64x64xi8>, !lane.tile<64x64xi8>, !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{addi cannot make 'f32' of 'f32'; it takes integers of one type}}
  %r = lane.acc_elementwise addi %c, %c : (!lane.acc<64x64xf32>, !lane.acc<64x64xf32>) -> !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xf32>) {
  %r = lane.acc_map %c : (!lane.acc<64x64xf32>) -> !lane.acc<64x64xf32> {
  ^bb0(%v: f32, %m: index, %n: index):
    // expected-error @+1 {{involves other threads, so it cannot be in a lane.acc_map}}
    %s = lane.reduce add %v : f32
    lane.yield %s : f32
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{it should give '!lane.acc<64x1xf32>'}}
  %r = lane.acc_reduce add %c over n : !lane.acc<64x64xf32> -> !lane.acc<1x64xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x1xf32>) {
  // expected-error @+1 {{reduce it over m and n first}}
  %r = lane.acc_extract %c : !lane.acc<64x1xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>) {
  // expected-error @+1 {{only a size of 1 can change}}
  %r = lane.acc_broadcast %c : !lane.acc<64x16xf32> -> !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xi32>, %d: !lane.descriptor<64x64xi8>, %i: index) {
  // expected-error @+1 {{it needs the same shape, and the same elements or narrower floats}}
  lane.acc_store %c, %d(%i, %i) : !lane.acc<64x64xi32>, !lane.descriptor<64x64xi8>
  return
}

// -----

func.func @f(%a: !lane.tile<64x64xf16>, %c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{written as in #lane.mat_transpose_mode<TRANSPOSE>}}
  %r = lane.mma %a, %a, %c {transpose_b} : !lane.tile<64x64xf16>, !lane.tile<64x64xf16>, !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%ring: !lane.ring<!lane.tile<64x64xf16>>, %n: index) {
  // expected-error @+1 {{region must take one index, the number of the load}}
  %s = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: i32):
    lane.yield %n, %n : index, index
  }
  return
}

// -----

func.func @f(%ring: !lane.ring<!lane.tile<64x64xf16>>, %n: index, %v: i32) {
  // expected-error @+1 {{region must end in a lane.yield of indices}}
  %s = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: index):
    lane.yield %n, %v : index, i32
  }
  return
}

// -----

func.func @f(%ring: !lane.ring<!lane.tile<64x64xf16>>, %n: index) {
  %s = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: index):
    lane.yield %n, %n : index, index
  }
  // expected-error @+1 {{takes a stream; give it the ring itself}}
  %t = lane.ring_stream %n of %s : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: index):
    lane.yield %n, %n : index, index
  }
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  %d = lane.descriptor %m : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  %ring = lane.ring %n of %d : !lane.descriptor<64x64xf16>
  // expected-error @+1 {{yields 2 indices, but the memrefs of its ring need 3}}
  %s = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: index):
    lane.yield %n, %n : index, index
  }
  return
}

// -----

func.func @f(%ring: !lane.ring<!lane.tile<64x64xf16>>, %n: index, %p: i1) {
  %s = lane.ring_stream %n of %ring : !lane.ring<!lane.tile<64x64xf16>> {
  ^bb0(%i: index):
    // expected-error @+1 {{involves other threads, so it cannot be in a lane.ring_stream}}
    %any = lane.any %p
    lane.yield %n, %n : index, index
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x32xf32>) {
  // expected-error @+1 {{region must take no arguments, and end in a lane.yield of ('!lane.acc<64x64xf32>')}}
  %r = lane.in_turn -> !lane.acc<64x64xf32> {
    lane.yield %c : !lane.acc<64x32xf32>
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xf32>) {
  %r = lane.in_turn -> !lane.acc<64x64xf32> {
    // expected-error @+1 {{so it cannot be in a lane.in_turn; move it before or after}}
    gpu.barrier
    lane.yield %c : !lane.acc<64x64xf32>
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xf32>) {
  // expected-error @+1 {{it needs the same shape, and the same elements or narrower floats}}
  %t = lane.acc_to_tile %c : !lane.acc<64x64xf32> -> !lane.tile<64x48xf16>
  return
}

// -----

func.func @f(%c: !lane.acc<64x64xi32>) {
  // expected-error @+1 {{it needs the same shape, and the same elements or narrower floats}}
  %t = lane.acc_to_tile %c : !lane.acc<64x64xi32> -> !lane.tile<64x64xi8>
  return
}

// -----

func.func @f(%t: !lane.tile<64x64xf16>) {
  // expected-error @+1 {{it needs the same shape, and the same elements or wider floats}}
  %c = lane.tile_to_acc %t : !lane.tile<64x64xf16> -> !lane.acc<64x64xbf16>
  return
}

// -----

func.func @f(%d: !lane.descriptor<64x64xf16>, %n: index) {
  // expected-error @+1 {{it needs the same shape, and the same elements or wider floats}}
  %c = lane.acc_load %d(%n, %n) : !lane.descriptor<64x64xf16> -> !lane.acc<1x64xf32>
  return
}

// -----

func.func @f(%m: memref<?x?x?xf16>, %n: index) {
  %d = lane.descriptor %m : memref<?x?x?xf16> -> !lane.descriptor<64x64xf16>
  // expected-error @+1 {{has 2 indices for 'memref<?x?x?xf16>'; it needs 3}}
  %c = lane.acc_load %d(%n, %n) : !lane.descriptor<64x64xf16> -> !lane.acc<64x64xf32>
  return
}

// -----

func.func @f(%m: memref<?x?xf16>, %n: index) {
  %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x1xf16>
  // expected-error @+1 {{a tile has the size 1; use a multiple of 16}}
  %ring = lane.ring %n of %d : !lane.descriptor<64x1xf16>
  return
}

// -----

// expected-error @+1 {{a tile of one row must be row_major, with a length that is a power of two}}
func.func private @f(!lane.tile<1x48xf32>)

// -----

func.func @f(%row: !lane.tile<1x64xf16>, %b: !lane.tile<64x64xf16>, %sum: !lane.acc<1x64xf32>) {
  // expected-error @+1 {{cannot multiply a tile of one row}}
  %c = lane.mma %row, %b, %sum : !lane.tile<1x64xf16>, !lane.tile<64x64xf16>, !lane.acc<1x64xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<32x1xf32>) {
  // expected-error @+1 {{use lane.acc_broadcast to match shapes}}
  %r = lane.acc_map %c : (!lane.acc<32x1xf32>) -> !lane.acc<64x64xf32> {
  ^bb0(%x: f32, %i: index, %j: index):
    lane.yield %x : f32
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>) {
  // expected-error @+1 {{it should give '!lane.acc<16x64xf32>'}}
  %r = lane.acc_transpose %c : !lane.acc<64x16xf32> -> !lane.acc<64x16xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>) {
  // expected-error @+1 {{is over k}}
  %r = lane.acc_scan add %c over k : !lane.acc<64x16xf32>
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>, %r: !lane.acc<64x1xf32>) {
  // expected-error @+1 {{use lane.acc_broadcast to match shapes}}
  lane.acc_for_each %c, %r : !lane.acc<64x16xf32>, !lane.acc<64x1xf32> {
  ^bb0(%x: f32, %y: f32, %i: index, %j: index):
  }
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>, %d: !lane.descriptor<64x16xf16>, %i: index) {
  // expected-error @+1 {{adds 'f32' to 'f16'; they must be the same}}
  lane.acc_add %c, %d(%i, %i) : !lane.acc<64x16xf32>, !lane.descriptor<64x16xf16>
  return
}

// -----

func.func @f(%c: !lane.acc<64x16xf32>, %d: !lane.descriptor<64x16xf32>, %i: index, %t: memref<4xi32>) {
  // expected-error @+1 {{has 0 indices for its counter; that needs 1}}
  lane.acc_add %c, %d(%i, %i) turn %i of %t[] : !lane.acc<64x16xf32>, !lane.descriptor<64x16xf32>, memref<4xi32>
  return
}
