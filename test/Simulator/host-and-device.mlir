// Memory that only one side can reach on a GPU gets a warning, and the program goes on.
// RUN: lane-run %s --target sm90 --arg 1xi32 2>%t | FileCheck %s --check-prefix=VALUE
// RUN: FileCheck %s --implicit-check-not=warning < %t
// RUN: lane-run %s --target gfx942 --arg 1xi32 2>&1 >/dev/null | FileCheck %s --implicit-check-not=warning
// RUN: not lane-run %s --entry stale 2>&1 | FileCheck %s --check-prefix=STALE
// RUN: not lane-run %s --entry assertion --target gfx942 2>&1 | FileCheck %s --check-prefix=ASSERT
// RUN: lane-compile %s --target gfx942 2>&1 -o /dev/null | FileCheck %s --check-prefix=ROCM

func.func private @printMemrefI32(memref<*xi32>)
func.func private @mgpuMemGetDeviceMemRef1dInt32(memref<1xi32>) -> memref<1xi32>

func.func @main(%given: memref<1xi32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %six = arith.constant 6 : i32
  %device = gpu.alloc() : memref<1xi32>
  %managed = gpu.alloc host_shared () : memref<1xi32>
  %heap = memref.alloc() : memref<1xi32>
  %stack = memref.alloca() : memref<1xi32>
  %pinned = memref.alloc() : memref<1xi32>
  %any = memref.cast %pinned : memref<1xi32> to memref<*xi32>
  gpu.host_register %any : memref<*xi32>
  %mapped = call @mgpuMemGetDeviceMemRef1dInt32(%pinned) : (memref<1xi32>) -> memref<1xi32>
  // CHECK: :[[@LINE+1]]:3: warning: this store in host code is of device memory
  memref.store %six, %device[%zero] : memref<1xi32>
  scf.for %round = %zero to %two step %one {
    gpu.launch blocks(%a, %b, %c) in (%d = %one, %e = %one, %f = %one) threads(%g, %h, %i) in (%j = %one, %k = %one, %l = %one) {
      %value = memref.load %device[%zero] : memref<1xi32>
      // CHECK: :[[@LINE+1]]:7: warning: this store in a kernel is of host memory that is not registered
      memref.store %value, %heap[%zero] : memref<1xi32>
      // CHECK: :[[@LINE+1]]:7: warning: this store in a kernel is of host memory
      memref.store %value, %stack[%zero] : memref<1xi32>
      memref.store %value, %given[%zero] : memref<1xi32>
      memref.store %value, %managed[%zero] : memref<1xi32>
      memref.store %value, %mapped[%zero] : memref<1xi32>
      gpu.terminator
    }
  }
  gpu.host_unregister %any : memref<*xi32>
  gpu.launch blocks(%a, %b, %c) in (%d = %one, %e = %one, %f = %one) threads(%g, %h, %i) in (%j = %one, %k = %one, %l = %one) {
    // CHECK: :[[@LINE+1]]:14: warning: this load in a kernel is of host memory
    %value = memref.load %pinned[%zero] : memref<1xi32>
    memref.store %value, %given[%zero] : memref<1xi32>
    gpu.terminator
  }
  // VALUE: 6
  %got = memref.load %managed[%zero] : memref<1xi32>
  vector.print %got : i32
  %far = memref.cast %device : memref<1xi32> to memref<*xi32>
  // CHECK: :[[@LINE+1]]:3: warning: this load in host code is of device memory
  call @printMemrefI32(%far) : (memref<*xi32>) -> ()
  // CHECK: :[[@LINE+1]]:3: warning: this frees what gpu.alloc gave
  memref.dealloc %device : memref<1xi32>
  // VALUE: argument 0:
  // VALUE-NEXT: [6]
  return
}

func.func @stale() {
  %old = gpu.alloc host_shared () : memref<i32>
  gpu.dealloc %old : memref<i32>
  %new = gpu.alloc host_shared () : memref<i32>
  // STALE: :[[@LINE+1]]:10: error: out-of-bounds load of 4 bytes at offset 0 of a buffer of 4 bytes that has been freed
  %got = memref.load %old[] : memref<i32>
  vector.print %got : i32
  return
}

func.func @assertion() {
  %one = arith.constant 1 : index
  gpu.launch blocks(%a, %b, %c) in (%d = %one, %e = %one, %f = %one) threads(%g, %h, %i) in (%j = %one, %k = %one, %l = %one) {
    %holds = arith.cmpi eq, %g, %one : index
    // ASSERT: :[[@LINE+2]]:5: error: assertion failed: it is 100% the $first thread
    // ROCM: :[[@LINE+1]]:5: remark: a failed assertion will stop the kernel, but printing its message takes ROCm's
    cf.assert %holds, "it is 100% the $first thread"
    gpu.terminator
  }
  return
}
