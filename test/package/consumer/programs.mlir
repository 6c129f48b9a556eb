// What Programs.cpp and capi.c compile and call.

func.func @twice(%x: tensor<?xf32>, %n: i8) -> (i8, tensor<?xf32>) {
  %both = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %sum = arith.addi %n, %n : i8
  return %sum, %both : i8, tensor<?xf32>
}

func.func @add_to(
    %total: tensor<?xf32> {lane.donate = 0, bufferization.buffer_layout = strided<[?], offset: ?>},
    %x: tensor<?xf32>) -> tensor<?xf32> {
  %sum = arith.addf %total, %x : tensor<?xf32>
  return %sum : tensor<?xf32>
}

gpu.module @kernels {
  gpu.func @sums(%x: memref<?xi32>) kernel {
    %thread = gpu.global_id x
    %v = memref.load %x[%thread] : memref<?xi32>
    %sum = lane.scan add %v cluster(size = 4) : i32
    memref.store %sum, %x[%thread] : memref<?xi32>
    gpu.return
  }
}
