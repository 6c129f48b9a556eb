// The steps of lane-lower, one at a time. Each reads the text that the last one printed, and
// together they give what lane-lower gives.

// DEFINE: %{chip} =
// DEFINE: %{source} = %s
// DEFINE: %{steps} = lane-opt %{source} --lane-settle=target=%{chip} -o %t.1 \
// DEFINE:   && lane-opt %t.1 --lane-assign-layouts=target=%{chip} -o %t.2 \
// DEFINE:   && lane-opt %t.2 --lane-split-roles=target=%{chip} -o %t.3 \
// DEFINE:   && lane-opt %t.3 --lane-plan-memory=target=%{chip} -o %t.4 \
// DEFINE:   && lane-opt %t.4 --lane-expand-tiles=target=%{chip} -o %t.5 \
// DEFINE:   && lane-opt %t.5 --lane-convert-tiles=target=%{chip} -o %t.6 \
// DEFINE:   && lane-opt %t.6 --lane-lower-collectives=target=%{chip} -o %t.7 \
// DEFINE:   && lane-opt %{source} --lane-lower=target=%{chip} -o %t.all && diff %t.7 %t.all

// REDEFINE: %{chip} = sm90
// RUN: %{steps}

// RUN: FileCheck %s --check-prefix=SETTLE --input-file=%t.1 --implicit-check-not='<?x64xf16, row'
// SETTLE: lane.descriptor %arg0 : memref<?x64xf16> -> !lane.descriptor<64x64xf16, row_major>
// SETTLE: arith.truncf
// SETTLE: lane.acc_to_tile {{.*}} !lane.acc<128x64xf16> -> !lane.tile<128x64xf16>
// SETTLE: lane.ring_wait {{.*}} !lane.ring<!lane.tile<64x64xf16, row_major>>

// RUN: FileCheck %s --check-prefix=LAYOUTS --input-file=%t.2 --implicit-check-not=lane_tile.convert
// LAYOUTS: lane.ring {{.*}}<[offset(64, 64)] x [offset(64, 1)] flip(6, 3) flip(7, 4) flip(8, 5)>{{.*}}transport<Maps>
// LAYOUTS: lane.acc_load {{.*}}#lane_tile.layout<[[SUM:.lane.8, 4.[^>]*]]>
// LAYOUTS: lane.acc_to_tile {{.*}}#lane_tile.layout<[[SUM]]>
// LAYOUTS: lane.mma {{.*}}instruction = "wgmma.k16"{{.*}}#lane_tile.layout<[[SUM]]>
// LAYOUTS: lane.acc_reduce {{.*}}#lane_tile.layout<[] x [register(2, 1), lane(4, 1), register(8, 2)]>

// RUN: FileCheck %s --check-prefix=ROLES --input-file=%t.3 --implicit-check-not=lane.ring_stream --implicit-check-not=lane.ring_load
// ROLES: known_block_size = array<i32: 160, 1, 1>
// ROLES: lane_tile.roles {{.*}}subgroups = array<i32: 4, 1>
// ROLES: lane.mma_wait
// ROLES: lane_tile.release
// ROLES: }, {
// ROLES: scf.for
// ROLES: lane.ring_load

// RUN: FileCheck %s --check-prefix=MEMORY --input-file=%t.4
// MEMORY: gpu.func {{.*}}lane_tile.alignment = 1024 : i32, lane_tile.bytes =
// MEMORY: lane.ring {{.*}}lane_tile.offset = 0 : {{.*}}lane_tile.signals =
// MEMORY: lane.acc_reduce {{.*}}lane_tile.offset = 16{{[0-9][0-9][0-9]}} :

// RUN: FileCheck %s --check-prefix=EXPAND --input-file=%t.5 --implicit-check-not='!lane.' --implicit-check-not=' nvvm.'
// EXPAND: workgroup(%{{.*}}xi8, #gpu.address_space<workgroup>>
// EXPAND-DAG: lane_tile.load_box
// EXPAND-DAG: lane_tile.start_multiply
// EXPAND-DAG: lane.reduce maxnumf

// RUN: FileCheck %s --check-prefix=CONVERT --input-file=%t.6
// RUN: not grep -E '(^|=) +lane_tile\.' %t.6
// CONVERT-DAG: nvvm.cp.async.bulk.tensor
// CONVERT-DAG: nvvm.wgmma.commit.group
// CONVERT-DAG: lane.reduce maxnumf

// RUN: FileCheck %s --check-prefix=COLLECTIVES --input-file=%t.7 --implicit-check-not=lane. --implicit-check-not=lane_tile
// COLLECTIVES: nvvm.shfl.sync bfly

// A step that comes too early names the one that is missing. One that is done does nothing.
// RUN: not lane-opt %s --lane-assign-layouts=target=sm90 2>&1 | FileCheck %s --check-prefix=EARLY -DSTEP=lane-settle
// RUN: not lane-opt %s --lane-lower-collectives=target=sm90 2>&1 | FileCheck %s --check-prefix=EARLY -DSTEP=lane-settle
// RUN: not lane-opt %t.3 --lane-expand-tiles 2>&1 | FileCheck %s --check-prefix=EARLY -DSTEP=lane-plan-memory
// EARLY: :{{[0-9]+}}:{{[0-9]+}}: error: the tile ops of this kernel are not ready for this pass; run [[STEP]] first
// RUN: lane-opt %t.4 --lane-assign-layouts | diff - %t.4
// RUN: lane-opt %t.4 --lane-lower | diff - %t.all

// REDEFINE: %{chip} = gfx942
// RUN: %{steps}

// Without TMA there are no roles: each wait starts a later load.
// RUN: FileCheck %s --check-prefix=AHEAD --input-file=%t.3 --implicit-check-not=lane.ring_stream --implicit-check-not=lane_tile.roles
// AHEAD: known_block_size = array<i32: 128, 1, 1>
// AHEAD: lane.ring_load
// AHEAD: lane.ring_wait
// AHEAD: lane.ring_load

// RUN: FileCheck %s --check-prefix=AMD-EXPAND --input-file=%t.5 --implicit-check-not='!lane.' --implicit-check-not=' rocdl.'
// AMD-EXPAND: lane_tile.multiply
// RUN: FileCheck %s --check-prefix=AMD-CONVERT --input-file=%t.6
// AMD-CONVERT: rocdl.mfma.f32.32x32x8f16

// REDEFINE: %{chip} = sm100
// RUN: %{steps}
// REDEFINE: %{chip} = gfx1250
// RUN: %{steps}
// REDEFINE: %{chip} = generic
// RUN: %{steps}

// Attention adds calls, launches and turns.
// REDEFINE: %{chip} = sm90
// REDEFINE: %{source} = %root/examples/attention.mlir
// RUN: %{steps}
// RUN: FileCheck %s --check-prefix=TURNS --input-file=%t.3 --implicit-check-not=lane.in_turn
// TURNS: lane_tile.enter_turn
// TURNS: lane.mma
// TURNS: lane_tile.leave_turn

!source = !lane.descriptor<?x64xf16>
!tile = !lane.tile<?x64xf16>
!ring = !lane.ring<!tile>
!acc = !lane.acc<128x64xf32>
!row = !lane.acc<1x64xf32>

gpu.module @m {
  gpu.func @k(%m: memref<?x64xf16>, %out: memref<128x64xf32>, %n: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c64 = arith.constant 64 : index
    %source = lane.descriptor %m tile [%c64] : memref<?x64xf16> -> !source
    %target = lane.descriptor %out : memref<128x64xf32> -> !lane.descriptor<128x64xf32>
    %ring = lane.ring %c2 of %source : !source
    %stream = lane.ring_stream %n of %ring : !ring {
    ^bb0(%i: index):
      %row = arith.muli %i, %c64 : index
      lane.yield %row, %c0 : index, index
    }
    %first = lane.acc_load %target(%c0, %c0) : !lane.descriptor<128x64xf32> -> !acc
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %first) -> !acc {
      %a = lane.acc_to_tile %sum : !acc -> !lane.tile<128x64xf16>
      %b = lane.ring_wait %stream : !ring
      %started = lane.mma %a, %b, %sum : !lane.tile<128x64xf16>, !tile, !acc
      %done = lane.mma_wait %started pending 0 : !acc
      scf.yield %done : !acc
    }
    %top = lane.acc_reduce maxnumf %last over m : !acc -> !row
    %gaps = lane.acc_map %last, %top : (!acc, !row) -> !acc {
    ^bb0(%x: f32, %y: f32, %i: index, %j: index):
      %gap = arith.subf %y, %x : f32
      lane.yield %gap : f32
    }
    lane.acc_store %gaps, %target(%c0, %c0) : !acc, !lane.descriptor<128x64xf32>
    gpu.return
  }
}
