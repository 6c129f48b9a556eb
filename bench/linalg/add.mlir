// The least work that a call can start, for measure/launch.py.

func.func @add_into(%x: memref<?xf32>, %y: memref<?xf32>, %sum: memref<?xf32>) {
  linalg.add ins(%x, %y : memref<?xf32>, memref<?xf32>) outs(%sum : memref<?xf32>)
  return
}

func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %sum = arith.addf %x, %y : tensor<?xf32>
  return %sum : tensor<?xf32>
}
