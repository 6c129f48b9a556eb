// What Programs.cpp and capi.c compile and call.

func.func @twice(%x: tensor<?xf32>, %n: i8) -> (i8, tensor<?xf32>) {
  %both = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %sum = arith.addi %n, %n : i8
  return %sum, %both : i8, tensor<?xf32>
}

!view = memref<?xf32, strided<[?], offset: ?>>
func.func @add_to(%total: !view {lane.tensor, lane.donate = 0}, %x: memref<?xf32> {lane.tensor}) {
  linalg.add ins(%total, %x : !view, memref<?xf32>) outs(%total : !view)
  return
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
