// TMA takes the windows of internal kernels, and interleaved memrefs.

// RUN: lane-compile %s --target sm90 2> %t | FileCheck %s --check-prefixes=CHECK,SM90
// RUN: FileCheck %s --check-prefix=REMARK < %t
// RUN: lane-compile %s --target sm120 2> /dev/null | FileCheck %s

!images = memref<?x?x?x64xf16>
!volume = memref<1x4x4x40x16xf16>
!slices = memref<2x4x9x64x16xf16>
!source = !lane.descriptor<64x64xf16>
!tile = !lane.tile<64x64xf16>
!ring = !lane.ring<!tile>
!acc = !lane.acc<64x64xf16>

gpu.module @m {
  // CHECK-LABEL: .entry pool(
  // CHECK-NOT: tensormap.replace
  // SM90-DAG: cp.async.bulk.tensor.4d.shared::cluster.global.im2col{{.*}}.multicast::cluster
  // CHECK-DAG: cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs
  gpu.func @pool(%x: !images, %y: !images, %m: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %p = memref.dim %y, %c1 : !images
    %q = memref.dim %y, %c2 : !images
    %dx = lane.window_descriptor %x places [%p, %q] strides [2, 2] before [1, 1] peers %c2 : !images -> !source
    %dy = lane.window_descriptor %y places [%p, %q] strides [1, 1] before [0, 0] : !images -> !source
    %ring = lane.ring %c1 of %dx : !source
    lane.ring_load %ring (%m, %c1, %c2, %c0) : !ring
    %tile = lane.ring_wait %ring : !ring
    %acc = lane.tile_to_acc %tile : !tile -> !acc
    lane.acc_store %acc, %dy(%m, %c0, %c0, %c0) : !acc, !source
    gpu.return
  }

  // CHECK-LABEL: .entry slices(
  // CHECK: tensormap.replace.tile.interleave_layout{{.*}}, 2;
  // CHECK-COUNT-4: cp.async.bulk.tensor.4d
  gpu.func @slices(%x: !slices) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %dx = lane.descriptor %x {interleave = #lane.interleave<interleave_32b>} : !slices -> !source
    %ring = lane.ring %c1 of %dx : !source
    lane.ring_load %ring (%c1, %c0, %c1, %c0, %c0) : !ring
    %tile = lane.ring_wait %ring : !ring
    gpu.return
  }

  // CHECK-LABEL: .entry unmapped(
  gpu.func @unmapped(%x: !volume, %rgb: memref<1x9x3xf16>, %s: !slices) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, lane.internal} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %block = gpu.block_id x
    // REMARK: :[[@LINE+1]]:{{.*}} instead of TMA, as it has a stride of more than 8
    %a = lane.window_descriptor %x places [%c4, %c4, %c4] strides [1, 1, 9] before [0, 0, 0] : !volume -> !source
    %ra = lane.ring %c1 of %a : !source
    // REMARK: :[[@LINE+1]]:{{.*}} places must be from -16 to 15 elements past
    %b = lane.window_descriptor %x places [%c4, %c4, %c4] strides [1, 1, 1] before [0, 0, 0] : !volume -> !source
    %rb = lane.ring %c1 of %b : !source
    // REMARK: :[[@LINE+1]]:{{.*}} places are not arithmetic on the kernel's arguments
    %c = lane.window_descriptor %x places [%block, %c4, %c4] strides [1, 1, 8] before [0, 0, 0] : !volume -> !source
    %rc = lane.ring %c1 of %c : !source
    // REMARK: :[[@LINE+1]]:{{.*}} pixels do not start at multiples of 16 bytes
    %d = lane.window_descriptor %rgb places [%c4] strides [1] before [0] : memref<1x9x3xf16> -> !source
    %rd = lane.ring %c1 of %d : !source
    // REMARK: :[[@LINE+1]]:{{.*}} slice by slice
    %e = lane.descriptor %s {interleave = #lane.interleave<interleave_32b>, swizzle = #lane.swizzle<swizzle_128b>} : !slices -> !source
    %re = lane.ring %c1 of %e : !source
    gpu.return
  }
}
