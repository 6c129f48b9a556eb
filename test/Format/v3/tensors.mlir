// Frozen: the ops and attributes of format version 3 that offloading reads. tensors.mlirbc is the same in bytecode.

func.func @step(%total: tensor<4xf32> {lane.donate = 0}, %x: tensor<4x64xf32>) -> tensor<4xf32> {
  %next = linalg.reduce { arith.addf } ins(%x : tensor<4x64xf32>) outs(%total : tensor<4xf32>)
      dimensions = [1] {lane.schedule = {siblings = 1, threads = 8}}
  return %next : tensor<4xf32>
}

func.func @order(%x: tensor<4xi32>, %start: tensor<i32>, %mask: tensor<2xi1>) -> tensor<4xi32> {
  %sorted = lane.tensor_sort dimension(0) ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) {
  ^bb0(%left: i32, %right: i32):
    %first = arith.cmpi slt, %left, %right : i32
    lane.yield %first : i1
  }
  %sums = lane.tensor_scan dimension(0) exclusive reverse from(%start : tensor<i32>)
      ins(%sorted : tensor<4xi32>) outs(%x : tensor<4xi32>) {
  ^bb0(%left: i32, %right: i32):
    %sum = arith.addi %left, %right : i32
    lane.yield %sum : i32
  }
  %two = tensor.empty() : tensor<2xi32>
  %top = lane.tensor_top_k dimension(0) ins(%x : tensor<4xi32>) outs(%two : tensor<2xi32>) {
  ^bb0(%left: i32, %right: i32):
    %first = arith.cmpi sgt, %left, %right : i32
    lane.yield %first : i1
  }
  %new = lane.tensor_scatter dimensions [0] unique ins(%top : tensor<2xi32>) at(%top : tensor<2xi32>)
      mask(%mask : tensor<2xi1>) outs(%sums : tensor<4xi32>) {
  ^bb0(%old: i32, %update: i32):
    %product = arith.muli %old, %update : i32
    lane.yield %product : i32
  }
  return %new : tensor<4xi32>
}
