// The settings of an attached target are honoured, or reported.

// RUN: split-file %s %t

// Version 4 has the launch sizes only in the dispatch packet: the block's from byte 4, in 16 bits,
// and the grid's from byte 12, in threads.
// RUN: lane-compile %t/sizes.mlir --emit llvm | FileCheck %s --check-prefix=PACKET --implicit-check-not=implicitarg
// PACKET: [[P:%.*]] = {{.*}}@llvm.amdgcn.dispatch.ptr()
// PACKET-DAG: [[BLOCK_Y:%.*]] = getelementptr {{.*}}[[P]], i64 6
// PACKET-DAG: [[GRID_Y:%.*]] = getelementptr {{.*}}[[P]], i64 16
// PACKET-DAG: [[BLOCK_Z:%.*]] = getelementptr {{.*}}[[P]], i64 8
// PACKET-DAG: load i16, ptr addrspace(4) [[BLOCK_Y]]
// PACKET-DAG: load i32, ptr addrspace(4) [[GRID_Y]]
// PACKET-DAG: load i16, ptr addrspace(4) [[BLOCK_Z]]
// PACKET-DAG: udiv

// The ELF header numbers version 4 as 2.
// DEFINE: %{header} = lane-compile - --emit bin -o %t.hsaco && llvm-readelf -h %t.hsaco
// RUN: cat %t/sizes.mlir | %{header} | grep "ABI Version: *2"
// RUN: sed s/400/500/ %t/sizes.mlir | %{header} | grep "ABI Version: *3"
// RUN: sed s/400/600/ %t/sizes.mlir | %{header} | grep "ABI Version: *4"
// RUN: sed s/400/500/ %t/sizes.mlir | lane-compile --emit llvm | grep llvm.amdgcn.implicitarg.ptr

// RUN: sed s/gfx942/gfx9-4-generic/ %t/sizes.mlir | not lane-compile 2>&1 | FileCheck %s --check-prefix=GENERIC
// GENERIC: error: gfx9-4-generic needs code object version 6, but abi is "400"

// RUN: lane-compile %t/flags.mlir 2>&1 | FileCheck %s --check-prefix=FLAGS
// FLAGS: flags.mlir:1:1: warning: O = 0 is ignored
// FLAGS: flags.mlir:1:1: warning: the target's flag 'ftz' is ignored

//--- sizes.mlir
gpu.module @m [#rocdl.target<chip = "gfx942", abi = "400">] {
  gpu.func @k(%grid: memref<index>, %block: memref<index>) kernel {
    %g = gpu.grid_dim y
    %b = gpu.block_dim z
    memref.store %g, %grid[] : memref<index>
    memref.store %b, %block[] : memref<index>
    gpu.return
  }
}

//--- flags.mlir
gpu.module @m [#nvvm.target<O = 0, chip = "sm_80", flags = {ftz}>] {
  gpu.func @k() kernel { gpu.return }
}
