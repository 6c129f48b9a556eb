// Frozen: the attributes of format version 3 that offloading reads. tensors.mlirbc is the same in bytecode.

func.func @step(%total: tensor<4xf32> {lane.donate = 0}, %x: tensor<4x64xf32>) -> tensor<4xf32> {
  %next = linalg.reduce { arith.addf } ins(%x : tensor<4x64xf32>) outs(%total : tensor<4xf32>)
      dimensions = [1] {lane.schedule = {siblings = 1, threads = 8}}
  return %next : tensor<4xf32>
}
