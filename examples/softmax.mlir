// The softmax of each row of a matrix, for every chip and wave size.
//
//   lane-run examples/softmax.mlir --target gfx942
//   lane-run examples/softmax.mlir --target sm90 --entry softmax \
//       --arg x.npy --arg 4096x1024xf32 --out 1=y.npy

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // Each thread holds four columns, so a row is 8, 32 or 256 threads. `lane`
    // ops take their scope as an attribute, hence the switches.
    func.func private @row_max(%v: f32, %columns: index) -> f32 {
      %max = scf.index_switch %columns -> f32
      case 32 {
        %r = lane.reduce maxnumf %v cluster(size = 8) : f32
        scf.yield %r : f32
      }
      case 128 {
        %r = lane.reduce maxnumf %v cluster(size = 32) : f32
        scf.yield %r : f32
      }
      default {
        %r = lane.reduce maxnumf %v workgroup : f32
        scf.yield %r : f32
      }
      return %max : f32
    }

    func.func private @row_sum(%v: f32, %columns: index) -> f32 {
      %sum = scf.index_switch %columns -> f32
      case 32 {
        %r = lane.reduce add %v cluster(size = 8) : f32
        scf.yield %r : f32
      }
      case 128 {
        %r = lane.reduce add %v cluster(size = 32) : f32
        scf.yield %r : f32
      }
      default {
        %r = lane.reduce add %v workgroup : f32
        scf.yield %r : f32
      }
      return %sum : f32
    }

    // Rows of 32, 128 or 1024, which stay in registers.
    gpu.func @softmax_in_registers(%x: memref<?xf32>, %y: memref<?xf32>, %columns: index)
        kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %one = arith.constant 1.0 : f32
      %size = memref.dim %x, %c0 : memref<?xf32>
      %thread = gpu.global_id x
      %first = arith.muli %thread, %c4 : index
      // Threads past the end read the first values, and store nothing.
      %inside = arith.cmpi ult, %first, %size : index
      %at = arith.select %inside, %first, %c0 : index
      %v = vector.load %x[%at] {alignment = 16} : memref<?xf32>, vector<4xf32>

      %own_max = vector.reduction <maxnumf>, %v : vector<4xf32> into f32
      %max = func.call @row_max(%own_max, %columns) : (f32, index) -> f32
      %maxes = vector.broadcast %max : f32 to vector<4xf32>
      %shifted = arith.subf %v, %maxes : vector<4xf32>
      %exp = math.exp %shifted : vector<4xf32>
      %own_sum = vector.reduction <add>, %exp : vector<4xf32> into f32
      %sum = func.call @row_sum(%own_sum, %columns) : (f32, index) -> f32
      %scale = arith.divf %one, %sum : f32
      %scales = vector.broadcast %scale : f32 to vector<4xf32>
      %result = arith.mulf %exp, %scales : vector<4xf32>
      scf.if %inside {
        vector.store %result, %y[%at] {alignment = 16} : memref<?xf32>, vector<4xf32>
      }
      gpu.return
    }

    // Rows of any length, one to a workgroup.
    gpu.func @softmax_any(%x: memref<?x?xf32>, %y: memref<?x?xf32>)
        kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
      %c1 = arith.constant 1 : index
      %c256 = arith.constant 256 : index
      %zero = arith.constant 0.0 : f32
      %lowest = arith.constant 0xFF800000 : f32
      %columns = memref.dim %x, %c1 : memref<?x?xf32>
      %row = gpu.block_id x
      %thread = gpu.thread_id x
      %own_max = scf.for %column = %thread to %columns step %c256
          iter_args(%so_far = %lowest) -> f32 {
        %v = memref.load %x[%row, %column] : memref<?x?xf32>
        %next = arith.maxnumf %so_far, %v : f32
        scf.yield %next : f32
      }
      %max = lane.reduce maxnumf %own_max workgroup : f32
      %own_sum = scf.for %column = %thread to %columns step %c256
          iter_args(%so_far = %zero) -> f32 {
        %v = memref.load %x[%row, %column] : memref<?x?xf32>
        %shifted = arith.subf %v, %max : f32
        %exp = math.exp %shifted : f32
        memref.store %exp, %y[%row, %column] : memref<?x?xf32>
        %next = arith.addf %so_far, %exp : f32
        scf.yield %next : f32
      }
      %sum = lane.reduce add %own_sum workgroup : f32
      scf.for %column = %thread to %columns step %c256 {
        %exp = memref.load %y[%row, %column] : memref<?x?xf32>
        %result = arith.divf %exp, %sum : f32
        memref.store %result, %y[%row, %column] : memref<?x?xf32>
      }
      gpu.return
    }
  }

  // Both matrices must start at a multiple of 16 bytes.
  func.func @softmax(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %c1024 = arith.constant 1024 : index
    %rows = memref.dim %x, %c0 : memref<?x?xf32>
    %columns = memref.dim %x, %c1 : memref<?x?xf32>
    %widths = arith.constant dense<[32, 128, 1024]> : vector<3xindex>
    %width = vector.broadcast %columns : index to vector<3xindex>
    %matches = arith.cmpi eq, %width, %widths : vector<3xindex>
    %fits = vector.reduction <or>, %matches : vector<3xi1> into i1
    scf.if %fits {
      %flat_x = memref.collapse_shape %x [[0, 1]] : memref<?x?xf32> into memref<?xf32>
      %flat_y = memref.collapse_shape %y [[0, 1]] : memref<?x?xf32> into memref<?xf32>
      %size = arith.muli %rows, %columns : index
      %blocks = arith.ceildivui %size, %c1024 : index
      gpu.launch_func @kernels::@softmax_in_registers
          blocks in (%blocks, %c1, %c1) threads in (%c256, %c1, %c1)
          args(%flat_x : memref<?xf32>, %flat_y : memref<?xf32>, %columns : index)
    } else {
      gpu.launch_func @kernels::@softmax_any
          blocks in (%rows, %c1, %c1) threads in (%c256, %c1, %c1)
          args(%x : memref<?x?xf32>, %y : memref<?x?xf32>)
    }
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
