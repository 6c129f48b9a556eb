// Programs as MLIR's own GPU integration tests write them.
// RUN: lane-run %s --target gfx942 | FileCheck %s
// RUN: lane-run %s --target sm90 | FileCheck %s
// RUN: lane-run %s | FileCheck %s
// RUN: lane-compile %s --target sm90 --emit shared -o %t.so

func.func private @printMemrefF32(memref<*xf32>)

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %half = arith.constant 0.5 : f32
  %host = memref.alloc() : memref<4xf32>
  linalg.fill ins(%half : f32) outs(%host : memref<4xf32>)
  %device = gpu.alloc () : memref<4xf32>
  %t0 = gpu.wait async
  %t1 = gpu.memcpy async [%t0] %device, %host : memref<4xf32>, memref<4xf32>
  gpu.wait [%t1]
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1)
             workgroup(%shared : memref<4xf32, #lane.address_space<workgroup>>) {
    %n = arith.index_cast %tx : index to i32
    %v = arith.sitofp %n : i32 to f32
    memref.store %v, %shared[%tx] : memref<4xf32, #lane.address_space<workgroup>>
    gpu.barrier
    %mirror = affine.apply affine_map<(t) -> (3 - t)>(%tx)
    %other = memref.load %shared[%mirror] : memref<4xf32, #lane.address_space<workgroup>>
    %old = memref.atomic_rmw addf %other, %device[%tx] : (f32, memref<4xf32>) -> f32
    %thread = gpu.global_id x
    %is_third = arith.cmpi eq, %thread, %c2 : index
    scf.if %is_third {
      // CHECK: thread 2 has 1.0
      gpu.printf "thread %d has %.1f\n", %n, %other : i32, f32
    }
    gpu.terminator
  }
  gpu.memcpy %host, %device : memref<4xf32>, memref<4xf32>
  gpu.dealloc %device : memref<4xf32>
  %any = memref.cast %host : memref<4xf32> to memref<*xf32>
  // CHECK: sizes = [4]
  // CHECK-NEXT: [6.5, 4.5, 2.5, 0.5]
  call @printMemrefF32(%any) : (memref<*xf32>) -> ()
  memref.dealloc %host : memref<4xf32>
  return
}
