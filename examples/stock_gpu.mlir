// A program with no `lane` op in it. Its stock cross-lane ops get the same
// instructions, and stay right in a block that ends in a short subgroup.
//
//   lane-run examples/stock_gpu.mlir --target gfx942

func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c20 = arith.constant 20 : index
  %results = memref.alloc() : memref<3x20xi32>
  %any = memref.cast %results : memref<3x20xi32> to memref<*xi32>
  gpu.host_register %any : memref<*xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c20, %sy = %c1, %sz = %c1) {
    %one = arith.constant 1 : i32
    %width = arith.constant 20 : i32
    %v = arith.index_cast %tx : index to i32
    %neighbour, %valid = gpu.shuffle xor %v, %one, %width : i32
    %of_eight = gpu.subgroup_reduce add %v cluster(size = 8) : (i32) -> i32
    %of_all = gpu.all_reduce add %v uniform {} : (i32) -> i32
    memref.store %neighbour, %results[%c0, %tx] : memref<3x20xi32>
    memref.store %of_eight, %results[%c1, %tx] : memref<3x20xi32>
    memref.store %of_all, %results[%c2, %tx] : memref<3x20xi32>
    gpu.terminator
  }
  call @printMemrefI32(%any) : (memref<*xi32>) -> ()
  return
}
