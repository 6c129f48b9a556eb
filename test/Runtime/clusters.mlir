// What scenarios.py calls on NVIDIA alone.

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @number_clusters(%m: memref<?xi32>, %first: i32) kernel {
      %block = gpu.block_id x
      %cluster = gpu.cluster_id x
      %number = arith.index_cast %cluster : index to i32
      %value = arith.addi %first, %number : i32
      memref.store %value, %m[%block] : memref<?xi32>
      gpu.return
    }
  }

  func.func @in_clusters_of(%m: memref<?xi32>, %size: i32) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %first = arith.constant 10 : i32
    %blocks = memref.dim %m, %c0 : memref<?xi32>
    %peers = arith.index_cast %size : i32 to index
    gpu.launch_func @kernels::@number_clusters clusters in (%peers, %c1, %c1)
        blocks in (%blocks, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%m : memref<?xi32>, %first : i32)
    return
  }
}
