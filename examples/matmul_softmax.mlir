// P = softmax(A[M,K] * B[N,K] + bias[N]) along each row, for N up to 128. The scores never
// leave the accumulator.
//
//   lane-run examples/matmul_softmax.mlir --target gfx942 --entry matmul_softmax \
//       --arg a.npy --arg b.npy --arg bias.npy --arg 300x100xf32 --out 3=p.npy

!source = !lane.descriptor<128x32xf16>
!target = !lane.descriptor<128x128xf32>
!tile = !lane.tile<128x32xf16>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<128x128xf32>
!per_row = !lane.acc<128x1xf32>

func.func @matmul_softmax(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %bias: memref<?xf32>,
                          %p: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %rows = memref.dim %p, %c0 : memref<?x?xf32>
  %columns = memref.dim %p, %c1 : memref<?x?xf32>
  %depth = memref.dim %a, %c1 : memref<?x?xf16>
  %fits = arith.cmpi ule, %columns, %c128 : index
  cf.assert %fits, "a row must fit in one tile of 128 columns"
  %blocks = arith.ceildivui %rows, %c128 : index
  gpu.launch blocks(%block, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %zero = arith.constant 0.0 : f32
    %lowest = arith.constant 0xFF800000 : f32
    %m = arith.muli %block, %c128 : index
    %da = lane.descriptor %a : memref<?x?xf16> -> !source
    %db = lane.descriptor %b : memref<?x?xf16> -> !source
    %dp = lane.descriptor %p : memref<?x?xf32> -> !target
    %memory = lane.workgroup_memory_limit
    %enough = arith.constant 65536 : index
    %cramped = arith.cmpi ult, %memory, %enough : index
    %stages = arith.select %cramped, %c2, %c3 : index
    %ring = lane.ring %stages of %da, %db : !source, !source

    // Loads run ahead. Those past the end give zeros that nobody waits for.
    %spare = arith.subi %stages, %c1 : index
    %lead = arith.muli %spare, %c32 : index
    scf.for %k = %c0 to %lead step %c32 {
      lane.ring_load %ring (%m, %k), (%c0, %k) : !ring
    }
    %empty = lane.acc_splat %zero : !acc
    %sum = scf.for %k = %c0 to %depth step %c32 iter_args(%so_far = %empty) -> !acc {
      %ta, %tb = lane.ring_wait %ring : !ring
      %started = lane.mma %ta, %tb, %so_far : !tile, !tile, !acc
      %more = lane.mma_wait %started pending 1 : !acc
      %ahead = arith.addi %k, %lead : index
      lane.ring_load %ring (%m, %ahead), (%c0, %ahead) : !ring
      scf.yield %more : !acc
    }
    %product = lane.mma_wait %sum pending 0 : !acc

    %scores = lane.acc_map %product : (!acc) -> !acc {
    ^bb0(%value: f32, %row: index, %column: index):
      %exists = arith.cmpi ult, %column, %columns : index
      %read = arith.select %exists, %column, %c0 : index
      %shift = memref.load %bias[%read] : memref<?xf32>
      %biased = arith.addf %value, %shift : f32
      %score = arith.select %exists, %biased, %lowest : f32
      lane.yield %score : f32
    }
    %max = lane.acc_reduce maxnumf %scores over n : !acc -> !per_row
    %maxima = lane.acc_broadcast %max : !per_row -> !acc
    %powers = lane.acc_map %scores, %maxima : (!acc, !acc) -> !acc {
    ^bb0(%score: f32, %largest: f32, %row: index, %column: index):
      %shifted = arith.subf %score, %largest : f32
      %power = math.exp %shifted : f32
      lane.yield %power : f32
    }
    %total = lane.acc_reduce add %powers over n : !acc -> !per_row
    %totals = lane.acc_broadcast %total : !per_row -> !acc
    %result = lane.acc_elementwise divf %powers, %totals : (!acc, !acc) -> !acc
    lane.acc_store %result, %dp(%m, %c0) : !acc, !target
    gpu.terminator
  }
  return
}
