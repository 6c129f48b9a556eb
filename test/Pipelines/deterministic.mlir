// The output is the same from run to run, and on one thread or many.

// RUN: cat %root/examples/softmax.mlir %root/examples/layer_norm.mlir %root/examples/routing.mlir \
// RUN:   %root/examples/matmul_softmax.mlir | lane-opt --gpu-launch-sink-index-computations --gpu-kernel-outlining -o %t.mlir

// DEFINE: %{chip} =
// DEFINE: %{lower} = lane-opt %t.mlir --pass-pipeline='builtin.module(gpu.module(lane-lower{target=%{chip}}))'
// DEFINE: %{check} = %{lower} -o %t.many && %{lower} --mlir-disable-threading -o %t.one && diff %t.one %t.many \
// DEFINE:   && lane-compile %t.mlir --target %{chip} > %t.first && lane-compile %t.mlir --target %{chip} > %t.second \
// DEFINE:   && diff %t.first %t.second

// REDEFINE: %{chip} = gfx942
// RUN: %{check}
// REDEFINE: %{chip} = sm100
// RUN: %{check}
