// One pass in front of a stock pipeline is enough.
// RUN: mlir-opt %root/examples/stock_gpu.mlir --load-dialect-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(lane-lower{target=sm90},gpu-lower-to-nvvm-pipeline{cubin-chip=sm_90 cubin-features=+ptx80 cubin-format=isa})' \
// RUN:   | FileCheck %s --check-prefix=PTX
// PTX: gpu.binary
// PTX-SAME: redux.sync.add

// RUN: lane-opt %root/examples/stock_gpu.mlir --gpu-kernel-outlining --lane-lower=target=gfx942 \
// RUN:   | mlir-opt --convert-scf-to-cf --convert-gpu-to-rocdl=chipset=gfx942 --reconcile-unrealized-casts \
// RUN:       --gpu-module-to-binary=format=isa | FileCheck %s --check-prefix=GCN
// GCN: gpu.binary
// GCN-SAME: v_add_u32_dpp
