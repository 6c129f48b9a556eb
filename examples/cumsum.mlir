// The cumulative sum along each row of 1024.
//
//   lane-run examples/cumsum.mlir --target gfx950 --entry cumsum \
//       --arg x.npy --arg 64x1024xf32 --out 1=y.npy

func.func @cumsum(%x: memref<?x1024xf32>, %y: memref<?x1024xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %rows = memref.dim %x, %c0 : memref<?x1024xf32>
  gpu.launch blocks(%row, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %column = arith.muli %thread, %c4 : index
    %v = vector.load %x[%row, %column] {alignment = 16} : memref<?x1024xf32>, vector<4xf32>
    %v0, %v1, %v2, %v3 = vector.to_elements %v : vector<4xf32>
    %s1 = arith.addf %v0, %v1 : f32
    %s2 = arith.addf %s1, %v2 : f32
    %s3 = arith.addf %s2, %v3 : f32

    %before = lane.scan add %s3 exclusive workgroup fastmath<nsz> : f32

    %own = vector.from_elements %v0, %s1, %s2, %s3 : vector<4xf32>
    %carry = vector.broadcast %before : f32 to vector<4xf32>
    %result = arith.addf %carry, %own : vector<4xf32>
    vector.store %result, %y[%row, %column] {alignment = 16} : memref<?x1024xf32>, vector<4xf32>
    gpu.terminator
  }
  return
}
