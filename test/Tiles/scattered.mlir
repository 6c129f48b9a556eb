// Windows and tables are copied 16 bytes at a time.

// RUN: lane-compile %s --target sm80 | FileCheck %s --check-prefixes=CHECK,NVIDIA
// RUN: lane-compile %s --target sm90 | FileCheck %s --check-prefixes=CHECK,NVIDIA,SM90
// RUN: lane-compile %s --target gfx942 | FileCheck %s --check-prefixes=CHECK,GFX942
// RUN: lane-compile %s --target gfx950 | FileCheck %s --check-prefixes=CHECK,GFX950
// RUN: lane-compile %s --target gfx1250 | FileCheck %s --check-prefixes=CHECK,GFX1250

!images = memref<8x14x14x64xf16>
!planes = memref<8x196x64xf16, strided<[12544, 1, 196]>>
!source = !lane.descriptor<64x64xf16>
!tile = !lane.tile<64x64xf16>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<64x64xf32>

// CHECK: convolve
// NVIDIA-DAG: cp.async.cg.shared.global {{.*}}, 16, %r
// SM90-DAG: fence.proxy.async
// SM90-DAG: wgmma.mma_async
// NVIDIA-DAG: st.global.b16
// GFX942: buffer_load_dwordx4 v[
// GFX950: buffer_load_dwordx4 {{.*}} lds
// GFX1250-NOT: tensor_load_to_lds
// GFX1250: global_load_b128
// GFX1250-NOT: tensor_load_to_lds
gpu.module @m {
  gpu.func @convolve(%x: !images, %w: memref<?x192xf16>, %rows: memref<64xi32>, %y: !planes) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c14 = arith.constant 14 : index
    %c196 = arith.constant 196 : index
    %zero = arith.constant 0.0 : f32
    %block = gpu.block_id x
    %place = affine.apply affine_map<(i) -> (i * 64)>(%block)
    %dx = lane.window_descriptor %x places [%c14, %c14] strides [1, 1] before [0, 1] : !images -> !source
    %dw = lane.gather_descriptor %w rows %rows : memref<?x192xf16>, memref<64xi32> -> !source
    %dy = lane.window_descriptor %y places [%c196] strides [1] before [0] : !planes -> !source
    %ring = lane.ring %c3 of %dx, %dw : !source, !source
    %operands = lane.ring_stream %c3 of %ring : !ring {
    ^bb0(%tap: index):
      %column = affine.apply affine_map<(i) -> (i * 64)>(%tap)
      lane.yield %place, %c0, %tap, %c0, %c0, %column : index, index, index, index, index, index
    }
    %empty = lane.acc_splat %zero : !acc
    %sum = scf.for %step = %c0 to %c3 step %c1 iter_args(%so_far = %empty) -> !acc {
      %tx, %tw = lane.ring_wait %operands : !ring
      %started = lane.mma %tx, %tw, %so_far : !tile, !tile, !acc
      %more = lane.mma_wait %started pending 1 : !acc
      scf.yield %more : !acc
    }
    %done = lane.mma_wait %sum pending 0 : !acc
    lane.acc_store %done, %dy(%place, %c0, %c0) : !acc, !source
    gpu.return
  }
}
