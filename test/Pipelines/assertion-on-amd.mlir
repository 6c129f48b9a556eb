// With ROCm's device libraries, for which two small files stand here, an assertion prints before it traps.
// RUN: rm -rf %t && split-file %s %t && mkdir -p %t/amdgcn/bitcode
// RUN: llvm-as %t/ockl.ll -o %t/amdgcn/bitcode/ockl.bc && llvm-as /dev/null -o %t/amdgcn/bitcode/ocml.bc
// RUN: env ROCM_PATH=%t lane-compile %t/k.mlir --target gfx942 --emit llvm 2>&1 | FileCheck %s --implicit-check-not=remark
// CHECK: c"assertion failed: not 100%% sure\0A\00"
// CHECK: store volatile
// CHECK: @llvm.trap()

//--- k.mlir
gpu.module @m {
  gpu.func @k(%holds: i1) kernel {
    cf.assert %holds, "not 100% sure"
    gpu.return
  }
}

//--- ockl.ll
@sink = addrspace(1) global ptr null
define i64 @__ockl_printf_begin(i64 %version) {
  ret i64 0
}
define i64 @__ockl_printf_append_string_n(i64 %message, ptr %text, i64 %length, i32 %last) {
  store volatile ptr %text, ptr addrspace(1) @sink
  ret i64 0
}
