// The softmax of each row of a matrix, for every chip and wave size. One subgroup takes each row.
// This is written to be read. For speed at any width, offload a linalg.softmax.
//
//   lane-run examples/softmax.mlir --target gfx942
//   lane-run examples/softmax.mlir --target sm90 --entry softmax \
//       --arg x.npy --arg 4096x1024xf32 --out 1=y.npy

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @rows(%x: memref<?x?xf32>, %y: memref<?x?xf32>) kernel {
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %lowest = arith.constant 0xFF800000 : f32
      %columns = memref.dim %x, %c1 : memref<?x?xf32>
      %row = gpu.block_id x
      %lane = gpu.thread_id x
      %lanes = gpu.subgroup_size : index

      %own_max = scf.for %column = %lane to %columns step %lanes iter_args(%so_far = %lowest) -> f32 {
        %v = memref.load %x[%row, %column] : memref<?x?xf32>
        %next = arith.maxnumf %so_far, %v : f32
        scf.yield %next : f32
      }
      %max = lane.reduce maxnumf %own_max : f32

      %own_sum = scf.for %column = %lane to %columns step %lanes iter_args(%so_far = %zero) -> f32 {
        %v = memref.load %x[%row, %column] : memref<?x?xf32>
        %shifted = arith.subf %v, %max : f32
        %exp = math.exp %shifted : f32
        memref.store %exp, %y[%row, %column] : memref<?x?xf32>
        %next = arith.addf %so_far, %exp : f32
        scf.yield %next : f32
      }
      %sum = lane.reduce add %own_sum : f32

      scf.for %column = %lane to %columns step %lanes {
        %exp = memref.load %y[%row, %column] : memref<?x?xf32>
        %result = arith.divf %exp, %sum : f32
        memref.store %result, %y[%row, %column] : memref<?x?xf32>
      }
      gpu.return
    }
  }

  func.func @softmax(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = memref.dim %x, %c0 : memref<?x?xf32>
    %lanes = gpu.subgroup_size : index
    gpu.launch_func @kernels::@rows blocks in (%rows, %c1, %c1) threads in (%lanes, %c1, %c1)
        args(%x : memref<?x?xf32>, %y : memref<?x?xf32>)
    return
  }

  memref.global "private" @input : memref<2x4xf32> =
      dense<[[0.0, 0.0, 0.0, 0.0], [1.0, 2.0, 3.0, 4.0]]> {alignment = 16}
  func.func private @printMemrefF32(memref<*xf32>)

  func.func @main() {
    %input = memref.get_global @input : memref<2x4xf32>
    %shared = gpu.alloc host_shared () : memref<2x4xf32>
    memref.copy %input, %shared : memref<2x4xf32> to memref<2x4xf32>
    %matrix = memref.cast %shared : memref<2x4xf32> to memref<?x?xf32>
    call @softmax(%matrix, %matrix) : (memref<?x?xf32>, memref<?x?xf32>) -> ()
    %any = memref.cast %shared : memref<2x4xf32> to memref<*xf32>
    call @printMemrefF32(%any) : (memref<*xf32>) -> ()
    return
  }
}
