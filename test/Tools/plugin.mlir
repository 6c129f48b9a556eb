// DEFINE: %{lower} = --pass-pipeline='builtin.module(lane-lower{target=gfx942})'
// RUN: split-file %s %t
// RUN: mlir-opt %t/lane.mlir --load-dialect-plugin=%plugin %{lower} | FileCheck %s
// RUN: mlir-opt %t/stock.mlir --load-pass-plugin=%plugin %{lower} | FileCheck %s
// RUN: mlir-opt %t/lane.mlir --load-dialect-plugin=%plugin --load-pass-plugin=%plugin %{lower} | FileCheck %s
// CHECK: rocdl.update.dpp

// RUN: mlir-opt %root/examples/softmax.mlir --load-dialect-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(lane-compile{target=gfx942 format=assembly})' | FileCheck %s --check-prefix=GCN
// GCN: v_add_f32_dpp

// The plugin brings no MLIR or LLVM of its own.
// RUN: llvm-nm --demangle --defined-only %plugin | FileCheck %s --check-prefix=SYMBOLS \
// RUN:   --implicit-check-not="MLIRContext::MLIRContext" --implicit-check-not="LLVMContext::LLVMContext"
// SYMBOLS: mlirGetDialectPluginInfo

//--- lane.mlir
func.func @f(%v: f32) -> f32 {
  %r = lane.reduce add %v : f32
  return %r : f32
}

//--- stock.mlir
func.func @f(%v: f32) -> f32 {
  %r = gpu.subgroup_reduce add %v uniform : (f32) -> f32
  return %r : f32
}
