// Layer normalisation of rows of 1024, for every chip and wave size. Mean and variance come from
// one reduction, with Welford's combiner. This is written to be read; for speed, offload linalg.
//
//   lane-run examples/layer_norm.mlir --target gfx1100 --entry layer_norm \
//       --arg x.npy --arg gamma.npy --arg beta.npy --arg 64x1024xf32 --out 3=y.npy

func.func @layer_norm(%x: memref<?x1024xf32>, %gamma: memref<1024xf32>,
                      %beta: memref<1024xf32>, %y: memref<?x1024xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c1024 = arith.constant 1024 : index
  %rows = memref.dim %x, %c0 : memref<?x1024xf32>
  gpu.launch blocks(%row, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%column, %ty, %tz) in (%sx = %c1024, %sy = %c1, %sz = %c1) {
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %epsilon = arith.constant 1.0e-5 : f32
    %v = memref.load %x[%row, %column] : memref<?x1024xf32>

    // M2 is the sum of the squared distances from the mean.
    %count, %mean, %m2 = lane.reduce %one, %v, %zero workgroup : f32, f32, f32 {
    ^bb0(%count_l: f32, %mean_l: f32, %m2_l: f32, %count_r: f32, %mean_r: f32, %m2_r: f32):
      %both = arith.addf %count_l, %count_r : f32
      %share = arith.divf %count_r, %both : f32
      %delta = arith.subf %mean_r, %mean_l : f32
      %step = arith.mulf %delta, %share : f32
      %new_mean = arith.addf %mean_l, %step : f32
      %within = arith.addf %m2_l, %m2_r : f32
      %weighted = arith.mulf %delta, %count_l : f32
      %new_m2 = math.fma %weighted, %step, %within : f32
      lane.yield %both, %new_mean, %new_m2 : f32, f32, f32
    }
    %variance = arith.divf %m2, %count : f32
    %padded = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %padded : f32
    %centred = arith.subf %v, %mean : f32
    %normal = arith.mulf %centred, %scale : f32
    %gain = memref.load %gamma[%column] : memref<1024xf32>
    %bias = memref.load %beta[%column] : memref<1024xf32>
    %result = math.fma %normal, %gain, %bias : f32
    memref.store %result, %y[%row, %column] : memref<?x1024xf32>
    gpu.terminator
  }
  return
}
