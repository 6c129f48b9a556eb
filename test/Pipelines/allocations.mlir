// RUN: lane-opt %s --lane-compile="target=gfx942 format=assembly" --split-input-file --verify-diagnostics -o /dev/null

gpu.module @counted {
  func.func private @more() {
    %b = memref.alloc() : memref<8193xf32, 3>
    return
  }
  // expected-error @+1 {{this kernel needs 65540 bytes of workgroup memory, but gfx942 has 65536}}
  gpu.func @k() kernel {
    %a = memref.alloca() : memref<8192xf32, #gpu.address_space<workgroup>>
    func.call @more() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @carried {
  gpu.func @k(%n: index) kernel {
    %first = memref.alloc() : memref<f32, 3>
    %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> memref<f32, 3> {
      // expected-error @+1 {{gives the same buffer each time that it runs}}
      %new = memref.alloc() : memref<f32, 3>
      memref.copy %old, %new : memref<f32, 3> to memref<f32, 3>
      scf.yield %new : memref<f32, 3>
    }
    gpu.return
  }
}

// -----

// LLVM's verifier would refuse this, and name no place.
gpu.module @invalid {
  // expected-error @+1 {{LLVM has no instruction for what is written here}}
  gpu.func @k(%v: i32) kernel {
    %r = llvm.call_intrinsic "llvm.amdgcn.ds.swizzle"(%v, %v) : (i32, i32) -> i32
    gpu.return
  }
}
