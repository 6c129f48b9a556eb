// Layer normalisation of rows of 1024, for every chip and wave size. Mean and
// variance come from one reduction, with Welford's combiner.
//
//   lane-run examples/layer_norm.mlir --target gfx1100 --entry layer_norm \
//       --arg x.npy --arg gamma.npy --arg beta.npy --arg 64x1024xf32 --out 3=y.npy

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // 128 threads take a row, and each holds four columns of both its halves.
    gpu.func @normalise(%x: memref<?x1024xf32>, %gamma: memref<1024xf32>,
                        %beta: memref<1024xf32>, %y: memref<?x1024xf32>)
        kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
      %c4 = arith.constant 4 : index
      %c512 = arith.constant 512 : index
      %own_count = arith.constant 8.0 : f32
      %epsilon = arith.constant 1.0e-5 : f32
      %row = gpu.block_id x
      %thread = gpu.thread_id x
      %left = arith.muli %thread, %c4 : index
      %right = arith.addi %left, %c512 : index
      %a = vector.load %x[%row, %left] {alignment = 16} : memref<?x1024xf32>, vector<4xf32>
      %b = vector.load %x[%row, %right] {alignment = 16} : memref<?x1024xf32>, vector<4xf32>
      %v = vector.shuffle %a, %b [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xf32>, vector<4xf32>
      // These arrive while the reduction runs.
      %gamma_a = vector.load %gamma[%left] {alignment = 16} : memref<1024xf32>, vector<4xf32>
      %gamma_b = vector.load %gamma[%right] {alignment = 16} : memref<1024xf32>, vector<4xf32>
      %beta_a = vector.load %beta[%left] {alignment = 16} : memref<1024xf32>, vector<4xf32>
      %beta_b = vector.load %beta[%right] {alignment = 16} : memref<1024xf32>, vector<4xf32>

      %own_sum = vector.reduction <add>, %v : vector<8xf32> into f32
      %own_mean = arith.divf %own_sum, %own_count : f32
      %own_means = vector.broadcast %own_mean : f32 to vector<8xf32>
      %offsets = arith.subf %v, %own_means : vector<8xf32>
      %squares = arith.mulf %offsets, %offsets : vector<8xf32>
      %own_m2 = vector.reduction <add>, %squares : vector<8xf32> into f32

      // M2 is the sum of the squared distances from the mean.
      %count, %mean, %m2 = lane.reduce %own_count, %own_mean, %own_m2 workgroup
          : f32, f32, f32 {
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
      func.call @finish(%a, %mean, %scale, %gamma_a, %beta_a, %y, %row, %left)
          : (vector<4xf32>, f32, f32, vector<4xf32>, vector<4xf32>,
             memref<?x1024xf32>, index, index) -> ()
      func.call @finish(%b, %mean, %scale, %gamma_b, %beta_b, %y, %row, %right)
          : (vector<4xf32>, f32, f32, vector<4xf32>, vector<4xf32>,
             memref<?x1024xf32>, index, index) -> ()
      gpu.return
    }

    func.func private @finish(%v: vector<4xf32>, %mean: f32, %scale: f32,
                              %gamma: vector<4xf32>, %beta: vector<4xf32>,
                              %y: memref<?x1024xf32>, %row: index, %column: index) {
      %means = vector.broadcast %mean : f32 to vector<4xf32>
      %scales = vector.broadcast %scale : f32 to vector<4xf32>
      %centred = arith.subf %v, %means : vector<4xf32>
      %normal = arith.mulf %centred, %scales : vector<4xf32>
      %result = vector.fma %normal, %gamma, %beta : vector<4xf32>
      vector.store %result, %y[%row, %column] {alignment = 16} : memref<?x1024xf32>, vector<4xf32>
      return
    }
  }

  func.func @layer_norm(%x: memref<?x1024xf32>, %gamma: memref<1024xf32>,
                        %beta: memref<1024xf32>, %y: memref<?x1024xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    %rows = memref.dim %x, %c0 : memref<?x1024xf32>
    gpu.launch_func @kernels::@normalise
        blocks in (%rows, %c1, %c1) threads in (%c128, %c1, %c1)
        args(%x : memref<?x1024xf32>, %gamma : memref<1024xf32>,
             %beta : memref<1024xf32>, %y : memref<?x1024xf32>)
    return
  }
}
