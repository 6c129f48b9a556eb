// RUN: lane-opt %s --lane-lower=target=sm90 --split-input-file --verify-diagnostics -o /dev/null

!source = !lane.descriptor<256x128xf16>
gpu.module @m {
  // expected-error-re @+1 {{this kernel needs 262{{[0-9]+}} bytes of workgroup memory, but sm90 has 232448}}
  gpu.func @k(%m: memref<?x?xf16>, %i: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c4 = arith.constant 4 : index
    %d = lane.descriptor %m : memref<?x?xf16> -> !source
    %ring = lane.ring %c4 of %d : !source
    lane.ring_load %ring (%i, %i) : !lane.ring<!lane.tile<256x128xf16>>
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k(%m: memref<?x?xf16>, %n: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
    // expected-error @+1 {{needs a constant number of stages, from 1 to 16}}
    %ring = lane.ring %n of %d : !lane.descriptor<64x64xf16>
    gpu.return
  }

  gpu.func @open_layout(%m: memref<?x?xf16, strided<[?, ?]>>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    // expected-error @+1 {{write row_major or col_major in the descriptor's type}}
    %d = lane.descriptor %m : memref<?x?xf16, strided<[?, ?]>> -> !lane.descriptor<64x64xf16>
    gpu.return
  }

  gpu.func @open_size(%v: f32, %n: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    // expected-error @+1 {{has a size that is not a constant}}
    %c = lane.acc_splat %v [%n] : !lane.acc<?x64xf32>
    gpu.return
  }

  gpu.func @open_block(%v: f32) kernel {
    // expected-error @+1 {{needs a known block size that is a multiple of 32 on sm90}}
    %c = lane.acc_splat %v : !lane.acc<64x64xf32>
    gpu.return
  }

  gpu.func @too_many_registers(%v: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    // expected-error @+1 {{gives each of 128 threads 512 elements, but at most 256 fit}}
    %c = lane.acc_splat %v : !lane.acc<256x256xf32>
    gpu.return
  }

  gpu.func @divergent(%v: f32, %n: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %t = gpu.thread_id x
    %low = arith.cmpi ult, %t, %n : index
    scf.if %low {
      // expected-error @+1 {{all threads must run a tile op together}}
      %c = lane.acc_splat %v : !lane.acc<64x64xf32>
    }
    gpu.return
  }

  gpu.func @no_wait(%m: memref<?x?xf16>, %v: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c1 = arith.constant 1 : index
    %d = lane.descriptor %m : memref<?x?xf16> -> !lane.descriptor<64x64xf16>
    %ring = lane.ring %c1 of %d : !lane.descriptor<64x64xf16>
    %t = lane.ring_wait %ring : !lane.ring<!lane.tile<64x64xf16>>
    %c = lane.acc_splat %v : !lane.acc<64x64xf32>
    %r = lane.mma %t, %t, %c : !lane.tile<64x64xf16>, !lane.tile<64x64xf16>, !lane.acc<64x64xf32>
    // expected-error @+1 {{pass it through lane.mma_wait first}}
    lane.acc_store %r, %d(%c1, %c1) : !lane.acc<64x64xf32>, !lane.descriptor<64x64xf16>
    gpu.return
  }
}

// -----

func.func @public(%v: f32) {
  // expected-error @+1 {{must be in a gpu.launch or a kernel}}
  %c = lane.acc_splat %v : !lane.acc<64x64xf32>
  return
}

// A library may hold functions that this program does not call.
func.func private @unused(%v: f32) {
  %c = lane.acc_splat %v : !lane.acc<64x64xf32>
  return
}

// -----

!images = memref<65536x256x256x8xf16>
gpu.module @m {
  gpu.func @many_places(%m: !images) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c256 = arith.constant 256 : index
    // expected-error @+1 {{has more than 2147483647 places; describe fewer images at a time}}
    %d = lane.window_descriptor %m places [%c256, %c256] strides [1, 1] before [0, 0] : !images -> !lane.descriptor<64x16xf16>
    gpu.return
  }

  gpu.func @long_slide(%m: !images) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c2048 = arith.constant 2048 : index
    // expected-error @+1 {{spans more than 1073741824 elements of one dimension}}
    %d = lane.window_descriptor %m places [%c2048, %c2048] strides [1000000, 1] before [0, 0] : !images -> !lane.descriptor<64x16xf16>
    gpu.return
  }
}
