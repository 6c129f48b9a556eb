// The gate of a mixture of experts: a product in linalg, a hand-written kernel that picks the 8
// highest of 64 scores in each row, and a softmax of those in linalg again.
//
//   lane-run examples/linalg_router.mlir --offload --target gfx942 --entry gate \
//       --arg x.npy --arg w.npy --out 2=weights.npy --out 3=experts.npy

module attributes {gpu.container_module} {
  gpu.module @own {
    // Each row has 32 lanes, which hold two scores each.
    gpu.func @top_8(%scores: memref<?x64xf32>, %top: memref<?x8xf32>, %experts: memref<?x8xi32>) kernel
        attributes {known_block_size = array<i32: 32, 8, 1>} {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %c8 = arith.constant 8 : index
      %position = gpu.thread_id x
      %block = gpu.block_id x
      %slot = gpu.thread_id y
      %first = arith.muli %block, %c8 : index
      %row = arith.addi %first, %slot : index
      // Clusters past the end read row 0, and store nothing.
      %rows = memref.dim %scores, %c0 : memref<?x64xf32>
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
      gpu.return
    }
  }

  func.func @gate(%x: tensor<?x256xf16>, %w: tensor<256x64xf16>) -> (tensor<?x8xf32>, tensor<?x8xi32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %zero = arith.constant 0.0 : f32
    %rows = tensor.dim %x, %c0 : tensor<?x256xf16>
    %zeros = tensor.splat %zero[%rows] : tensor<?x64xf32>
    %scores = linalg.matmul ins(%x, %w : tensor<?x256xf16>, tensor<256x64xf16>) outs(%zeros : tensor<?x64xf32>) -> tensor<?x64xf32>

    // The kernel reads the memory of one tensor, and fills that of two more.
    %in = bufferization.to_buffer %scores read_only : tensor<?x64xf32> to memref<?x64xf32>
    %top_out = memref.alloc(%rows) : memref<?x8xf32>
    %experts_out = memref.alloc(%rows) : memref<?x8xi32>
    %blocks = arith.ceildivui %rows, %c8 : index
    gpu.launch_func @own::@top_8 blocks in (%blocks, %c1, %c1) threads in (%c32, %c8, %c1)
        args(%in : memref<?x64xf32>, %top_out : memref<?x8xf32>, %experts_out : memref<?x8xi32>)
    %top = bufferization.to_tensor %top_out restrict : memref<?x8xf32> to tensor<?x8xf32>
    %experts = bufferization.to_tensor %experts_out restrict : memref<?x8xi32> to tensor<?x8xi32>

    %empty = tensor.empty(%rows) : tensor<?x8xf32>
    %weights = linalg.softmax dimension(1) ins(%top : tensor<?x8xf32>) outs(%empty : tensor<?x8xf32>) -> tensor<?x8xf32>
    return %weights, %experts : tensor<?x8xf32>, tensor<?x8xi32>
  }
}
