// The functions that the tests in this folder call. It is compiled with offloading.

!any = memref<?x?xf32, strided<[?, ?], offset: ?>>

func.func @matmul(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x?xf16>
  %n = tensor.dim %b, %c1 : tensor<?x?xf16>
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %c = linalg.matmul ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>) outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}

func.func @add(%a: tensor<?x8xf32>, %b: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %sum = arith.addf %a, %b : tensor<?x8xf32>
  return %sum : tensor<?x8xf32>
}

// The size of its result is no argument's.
func.func @twice(%a: tensor<?xi32>) -> tensor<?xi32> {
  %both = tensor.concat dim(0) %a, %a : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %both : tensor<?xi32>
}

func.func @filled(%n: index, %value: f16) -> tensor<?xf16> {
  %all = tensor.splat %value[%n] : tensor<?xf16>
  return %all : tensor<?xf16>
}

func.func @mixed(%a: tensor<4xbf16>) -> (tensor<4xi1>, f32, tensor<4xf8E4M3FN>) {
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : tensor<4xbf16>
  %positive = arith.cmpf ogt, %a, %zeros : tensor<4xbf16>
  %second = tensor.extract %a[%c1] : tensor<4xbf16>
  %wide = arith.extf %second : bf16 to f32
  %narrow = arith.truncf %a : tensor<4xbf16> to tensor<4xf8E4M3FN>
  return %positive, %wide, %narrow : tensor<4xi1>, f32, tensor<4xf8E4M3FN>
}

// y = factor * x, through any strides.
func.func @scale(%x: !any, %factor: f32, %y: !any) {
  linalg.map ins(%x : !any) outs(%y : !any) (%v: f32, %old: f32) {
    %scaled = arith.mulf %v, %factor : f32
    linalg.yield %scaled : f32
  }
  return
}

func.func @scalars(%a: i8, %b: i1, %c: bf16, %d: f64, %e: i64) -> (i8, i1, bf16, f64, i64) {
  return %a, %b, %c, %d, %e : i8, i1, bf16, f64, i64
}

memref.global "private" @calls : memref<i32> = dense<0>
func.func @count() -> i32 {
  %c1 = arith.constant 1 : i32
  %calls = memref.get_global @calls : memref<i32>
  %old = memref.load %calls[] : memref<i32>
  %new = arith.addi %old, %c1 : i32
  memref.store %new, %calls[] : memref<i32>
  return %new : i32
}

func.func @first(%m: memref<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %value = memref.load %m[%c0] : memref<?xi32>
  return %value : i32
}

func.func @count_and_read(%m: memref<?xi32>) -> i32 {
  %calls = func.call @count() : () -> i32
  %value = func.call @first(%m) : (memref<?xi32>) -> i32
  return %value : i32
}

func.func @takes_vector(%v: vector<4xf32>) {
  return
}

func.func @gives_memref(%m: memref<4xf32>) -> memref<4xf32> {
  return %m : memref<4xf32>
}

gpu.module @kernels {
  gpu.func @sums(%x: memref<?xi32>, %y: memref<?xi32>) kernel {
    %thread = gpu.global_id x
    %v = memref.load %x[%thread] : memref<?xi32>
    %sum = lane.scan add %v cluster(size = 4) : i32
    memref.store %sum, %y[%thread] : memref<?xi32>
    gpu.return
  }
}

// Writes one token into a cache, at a position that only the device knows.
func.func @append(%cache: tensor<2x?x8xf32> {lane.donate = 0}, %token: tensor<2x1x8xf32>,
                  %position: tensor<i64> {lane.donate = 1}) -> (tensor<2x?x8xf32>, tensor<i64>) {
  %wide = tensor.extract %position[] : tensor<i64>
  %at = arith.index_cast %wide : i64 to index
  %longer = tensor.insert_slice %token into %cache[0, %at, 0][2, 1, 8][1, 1, 1]
      : tensor<2x1x8xf32> into tensor<2x?x8xf32>
  %one = arith.constant dense<1> : tensor<i64>
  %next = arith.addi %position, %one : tensor<i64>
  return %longer, %next : tensor<2x?x8xf32>, tensor<i64>
}

// A step of an optimizer with momentum, on any views. It also returns the old weights.
func.func @descend(
    %w: tensor<?xf32> {lane.donate = 2, bufferization.buffer_layout = strided<[?], offset: ?>},
    %momentum: tensor<?xf32> {lane.donate = 0, bufferization.buffer_layout = strided<[?], offset: ?>},
    %gradient: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %faster = arith.addf %momentum, %gradient : tensor<?xf32>
  %lower = arith.subf %w, %faster : tensor<?xf32>
  return %faster, %w, %lower : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}

// One result has a gap after each row, and the other is column-major.
func.func @double(%x: tensor<?x3xf32> {bufferization.buffer_layout = strided<[?, ?], offset: ?>})
    -> (tensor<?x3xf32> {bufferization.buffer_layout = strided<[4, 1], offset: 2>},
        tensor<?x3xf32> {bufferization.buffer_layout = strided<[1, ?]>}) {
  %y = arith.addf %x, %x : tensor<?x3xf32>
  return %y, %y : tensor<?x3xf32>, tensor<?x3xf32>
}
