// A selective state-space layer, in the chunks of Mamba-2's "state space duality", on every chip.
// For each head, with a state h of [P, N] that starts at zero:
//
//   h = exp(a[t]) h + x[t]' b[t]        y[t] = c[t] h'
//
// x and y are [heads, T, P], b and c are [heads, T, N], and a is [heads, T] and at most 0. Mamba-2's
// step size is a factor of both a and x here. P and N are 64, and the last state is a result too.
//
//   lane-run examples/state_space.mlir --target gfx942 --entry state_space \
//       --arg x.npy --arg a.npy --arg b.npy --arg c.npy --arg 2x200x64xf16 --arg 2x64x64xf32 --out 4=y.npy
//
// A workgroup takes one head, in chunks of 64 steps. With s the running sum of a within a chunk:
//
//   y = (C B' * exp(s[i] - s[j]) for j <= i) X + exp(s) * (C h')
//   h = exp(s[63]) h + (X * exp(s[63] - s))' B

!in = f16
!steps = memref<?x?x64x!in>
!decays = memref<?x?xf32>
!states = memref<?x64x64xf32>
!source = !lane.descriptor<64x64x!in>
!line = !lane.descriptor<1x64xf32>
!target = !lane.descriptor<64x64xf32>
!tile = !lane.tile<64x64x!in>
!ring = !lane.ring<!tile, !tile, !tile>
!acc = !lane.acc<64x64xf32>
!halves = !lane.acc<64x64x!in>
!row = !lane.acc<1x64xf32>
!column = !lane.acc<64x1xf32>
!one = !lane.acc<1x1xf32>
#transposed = #lane.mat_transpose_mode<TRANSPOSE>

// Each element, times the exponential of a number for its row.
func.func private @decay(%matrix: !acc, %logs: !column) -> !acc {
  %factors = lane.acc_map %logs : (!column) -> !column {
  ^bb0(%log: f32, %i: index, %j: index):
    %factor = math.exp %log : f32
    lane.yield %factor : f32
  }
  %result = lane.acc_map %matrix, %factors : (!acc, !column) -> !acc {
  ^bb0(%element: f32, %factor: f32, %i: index, %j: index):
    %product = arith.mulf %element, %factor : f32
    lane.yield %product : f32
  }
  return %result : !acc
}

// The results of one chunk.
func.func private @answer(%x: !tile, %a: !row, %b: !tile, %c: !tile, %state: !acc) -> !acc {
  %zero = arith.constant 0.0 : f32
  %empty = lane.acc_splat %zero : !acc
  %across = lane.acc_scan add %a over n : !row
  %down = lane.acc_transpose %across : !row -> !column

  // What the state brings from earlier chunks.
  %h = lane.acc_to_tile %state : !acc -> !tile
  %started_past = lane.mma %c, %h, %empty : !tile, !tile, !acc
  %past = lane.mma_wait %started_past pending 0 : !acc
  %faded = call @decay(%past, %down) : (!acc, !column) -> !acc

  // Within the chunk, the layer is a masked attention.
  %started_scores = lane.mma %c, %b, %empty : !tile, !tile, !acc
  %scores = lane.mma_wait %started_scores pending 0 : !acc
  %weights = lane.acc_map %scores, %down, %across : (!acc, !column, !row) -> !halves {
  ^bb0(%score: f32, %until: f32, %since: f32, %i: index, %j: index):
    %log = arith.subf %until, %since : f32
    %factor = math.exp %log fastmath<afn> : f32
    %weight = arith.mulf %score, %factor : f32
    %is_past = arith.cmpi sle, %j, %i : index
    %kept = arith.select %is_past, %weight, %zero : f32
    %narrow = arith.truncf %kept : f32 to !in
    lane.yield %narrow : !in
  }
  %w = lane.acc_to_tile %weights : !halves -> !tile
  %started_y = lane.mma %w, %x, %faded {transpose_b = #transposed} : !tile, !tile, !acc
  %y = lane.mma_wait %started_y pending 0 : !acc
  return %y : !acc
}

// The state after the chunk. Each step adds what is left of it at the chunk's end.
func.func private @advance(%x: !tile, %a: !row, %b: !tile, %state: !acc) -> !acc {
  %after = lane.acc_scan add %a over n exclusive reverse : !row
  %to_end = lane.acc_transpose %after : !row -> !column
  %inputs = lane.tile_to_acc %x : !tile -> !acc
  %left = call @decay(%inputs, %to_end) : (!acc, !column) -> !acc
  %turned = lane.acc_transpose %left : !acc -> !acc
  %u = lane.acc_to_tile %turned : !acc -> !tile
  %total = lane.acc_reduce add %a over n : !row -> !one
  %all = lane.acc_broadcast %total : !one -> !column
  %old = call @decay(%state, %all) : (!acc, !column) -> !acc
  %started_state = lane.mma %u, %b, %old {transpose_b = #transposed} : !tile, !tile, !acc
  %new = lane.mma_wait %started_state pending 0 : !acc
  return %new : !acc
}

func.func @state_space(%x: !steps, %a: !decays, %b: !steps, %c: !steps, %y: !steps, %last: !states) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %heads = memref.dim %x, %c0 : !steps
  %length = memref.dim %x, %c1 : !steps
  %is_amd = lane.target_is vendor "amd"
  %tma = lane.target_is feature "tma"
  %wgmma = lane.target_is feature "wgmma"
  %is_blackwell = arith.xori %tma, %wgmma : i1
  %has_many = arith.ori %is_amd, %is_blackwell : i1
  %threads = arith.select %has_many, %c256, %c128 : index
  gpu.launch blocks(%head, %by, %bz) in (%gx = %heads, %gy = %c1, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) module(@kernels) function(@chunks) {
    %of_x = lane.descriptor %x : !steps -> !source
    %of_a = lane.descriptor %a : !decays -> !line
    %of_b = lane.descriptor %b : !steps -> !source
    %of_c = lane.descriptor %c : !steps -> !source
    %of_y = lane.descriptor %y : !steps -> !source
    %of_last = lane.descriptor %last : !states -> !target
    %limit = lane.workgroup_memory_limit
    %needed = arith.constant 90000 : index
    %has_room = arith.cmpi ugt, %limit, %needed : index
    %stages = arith.select %has_room, %c2, %c1 : index
    %ring = lane.ring %stages of %of_x, %of_b, %of_c : !source, !source, !source

    // The steps past the end are filled with zeros, and so leave the state as it is.
    %count = arith.ceildivui %length, %c64 : index
    %chunks = lane.ring_stream %count of %ring : !ring {
    ^bb0(%chunk: index):
      %t = arith.muli %chunk, %c64 : index
      lane.yield %head, %t, %c0, %head, %t, %c0, %head, %t, %c0 : index, index, index, index, index, index, index, index, index
    }
    %zero = arith.constant 0.0 : f32
    %empty = lane.acc_splat %zero : !acc
    %final = scf.for %t = %c0 to %length step %c64 iter_args(%state = %empty) -> !acc {
      %logs = lane.acc_load %of_a(%head, %t) : !line -> !row
      %tx, %tb, %tc = lane.ring_wait %chunks : !ring
      %results = func.call @answer(%tx, %logs, %tb, %tc, %state) : (!tile, !row, !tile, !tile, !acc) -> !acc
      lane.acc_store %results, %of_y(%head, %t, %c0) : !acc, !source
      %next = func.call @advance(%tx, %logs, %tb, %state) : (!tile, !row, !tile, !acc) -> !acc
      scf.yield %next : !acc
    }
    lane.acc_store %final, %of_last(%head, %c0, %c0) : !acc, !target
    gpu.terminator
  }
  return
}
