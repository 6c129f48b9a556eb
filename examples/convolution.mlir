// A 3x3 convolution of NHWC images, with padding that keeps their size, on every chip.
//
//   y[n, p, q, k] = sum over r, s, c of x[n, p + r - 1, q + s - 1, c] * w[r, s, k, c]
//
//   lane-run examples/convolution.mlir --target sm90 --entry convolution \
//       --arg x.npy --arg w.npy --arg 2x14x14x96xf16 --out 2=y.npy
//
// It is a product. Rows are the places (n, p, q), columns are the filters, and the sum runs
// over taps and channels. Its left operand is never built: a window reads it from the images.

!images = memref<?x?x?x?xf16>
!filters = memref<3x3x?x?xf16>

// The depth of a tile is left open, and settled for each chip.
!source = !lane.descriptor<128x?xf16>
!target = !lane.descriptor<128x128xf16>
!tile = !lane.tile<128x?xf16>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<128x128xf32>

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // Only the function below launches this kernel, so the host can describe its windows to TMA.
    gpu.func @convolve(%x: !images, %w: !filters, %y: !images) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>, lane.internal} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c9 = arith.constant 9 : index
      %c32 = arith.constant 32 : index
      %c64 = arith.constant 64 : index
      %c128 = arith.constant 128 : index
      %zero = arith.constant 0.0 : f32

      %memory = lane.workgroup_memory_limit
      %enough = arith.constant 163840 : index
      %roomy = arith.cmpi uge, %memory, %enough : index
      %depth = arith.select %roomy, %c64, %c32 : index

      // The window stops once for each pixel of the result. For a strided convolution, change
      // the strides of %dx. What lies outside the images is read as zero, which is the padding.
      %height = memref.dim %y, %c1 : !images
      %width = memref.dim %y, %c2 : !images
      %dx = lane.window_descriptor %x places [%height, %width] strides [1, 1] before [1, 1]
          tile [%depth] : !images -> !source
      %dw = lane.descriptor %w tile [%depth] : !filters -> !source
      %dy = lane.window_descriptor %y places [%height, %width] strides [1, 1] before [0, 0]
          : !images -> !target
      %ring = lane.ring %c3 of %dx, %dw : !source, !source

      // A workgroup takes 128 places, which run on across rows and images, and 128 filters.
      %i = gpu.block_id x
      %j = gpu.block_id y
      %place = arith.muli %i, %c128 : index
      %filter = arith.muli %j, %c128 : index

      // A step takes some channels of one tap.
      %channels = memref.dim %x, %c3 : !images
      %blocks = arith.ceildivui %channels, %depth : index
      %steps = arith.muli %blocks, %c9 : index
      %operands = lane.ring_stream %steps of %ring : !ring {
      ^bb0(%step: index):
        %block, %r, %s = func.call @split(%step) : (index) -> (index, index, index)
        %channel = arith.muli %block, %depth : index
        lane.yield %place, %r, %s, %channel, %r, %s, %filter, %channel
            : index, index, index, index, index, index, index, index
      }
      %empty = lane.acc_splat %zero : !acc
      %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %empty) -> !acc {
        %tx, %tw = lane.ring_wait %operands : !ring
        %started = lane.mma %tx, %tw, %so_far : !tile, !tile, !acc
        %more = lane.mma_wait %started pending 1 : !acc
        scf.yield %more : !acc
      }
      %done = lane.mma_wait %sum pending 0 : !acc
      lane.acc_store %done, %dy(%place, %c0, %c0, %filter) : !acc, !target
      gpu.return
    }

    // The block of channels and the tap of a step. GPUs divide faster in 32 bits.
    func.func private @split(%step: index) -> (index, index, index) {
      %c3 = arith.constant 3 : i32
      %number = arith.index_castui %step : index to i32
      %row = arith.divui %number, %c3 : i32
      %block32 = arith.divui %row, %c3 : i32
      %r32 = arith.remui %row, %c3 : i32
      %s32 = arith.remui %number, %c3 : i32
      %block = arith.index_castui %block32 : i32 to index
      %r = arith.index_castui %r32 : i32 to index
      %s = arith.index_castui %s32 : i32 to index
      return %block, %r, %s : index, index, index
    }
  }

  func.func @convolution(%x: !images, %w: !filters, %y: !images) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c128 = arith.constant 128 : index
    %c256 = arith.constant 256 : index
    %images = memref.dim %y, %c0 : !images
    %height = memref.dim %y, %c1 : !images
    %width = memref.dim %y, %c2 : !images
    %filters = memref.dim %y, %c3 : !images
    %rows = arith.muli %images, %height : index
    %places = arith.muli %rows, %width : index
    %down = arith.ceildivui %places, %c128 : index
    %across = arith.ceildivui %filters, %c128 : index
    gpu.launch_func @kernels::@convolve blocks in (%down, %across, %c1) threads in (%c256, %c1, %c1)
        args(%x : !images, %w : !filters, %y : !images)
    return
  }
}
