// Expert routing: the 8 highest of 64 scores in each row, with their indices.
//
//   lane-run examples/routing.mlir --target sm90 --entry route \
//       --arg scores.npy --arg 100x8xf32 --arg 100x8xi32 --out 2=experts.npy

func.func @route(%scores: memref<?x64xf32>, %top: memref<?x8xf32>, %experts: memref<?x8xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %rows = memref.dim %scores, %c0 : memref<?x64xf32>
  %blocks = arith.ceildivui %rows, %c8 : index
  gpu.launch blocks(%block, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%position, %slot, %tz) in (%sx = %c32, %sy = %c8, %sz = %c1) {
    %first = arith.muli %block, %c8 : index
    %row = arith.addi %first, %slot : index
    // Clusters past the end read row 0, and store nothing.
    %exists = arith.cmpi ult, %row, %rows : index
    %read = arith.select %exists, %row, %c0 : index
    %column = arith.muli %position, %c2 : index
    %v = vector.load %scores[%read, %column] {alignment = 8} : memref<?x64xf32>, vector<2xf32>
    %id = arith.index_cast %column : index to i32
    %base = vector.broadcast %id : i32 to vector<2xi32>
    %steps = arith.constant dense<[0, 1]> : vector<2xi32>
    %ids = arith.addi %base, %steps : vector<2xi32>

    %score, %expert = lane.top_k 8 %v with %ids cluster(size = 32) : vector<2xf32>, vector<2xi32>

    %has_result = arith.cmpi ult, %position, %c8 : index
    %stores = arith.andi %exists, %has_result : i1
    scf.if %stores {
      memref.store %score, %top[%row, %position] : memref<?x8xf32>
      memref.store %expert, %experts[%row, %position] : memref<?x8xi32>
    }
    gpu.terminator
  }
  return
}
