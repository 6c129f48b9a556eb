// The simulator runs no optimizer. LLVM neither hoists the like ops of two branches, nor merges their tails.
// RUN: lane-compile %s --target gfx942 --emit llvm | FileCheck %s --check-prefix=IR
// RUN: lane-compile %s --target gfx1100 | FileCheck %s --check-prefix=GCN

gpu.module @m {
  gpu.func @k(%out: memref<?xi64>) kernel {
    %t = gpu.thread_id x
    %odd = arith.index_cast %t : index to i1
    %true = arith.constant true
    // IR-NOT: @llvm.amdgcn.ballot
    // IR: br i1
    // IR: call {{.*}} @llvm.amdgcn.ballot
    // IR: br label
    // IR: call {{.*}} @llvm.amdgcn.ballot
    // IR: br label

    // GCN: v_cmpx
    // GCN: _mov_b32{{.*}}, exec_lo
    // GCN: s_xor_b32 exec_lo
    // GCN: _mov_b32{{.*}}, exec_lo
    // GCN: s_or_b32 exec_lo
    %mask = scf.if %odd -> i64 {
      %first = lane.ballot %true partial
      scf.yield %first : i64
    } else {
      %second = lane.ballot %true partial
      scf.yield %second : i64
    }
    memref.store %mask, %out[%t] : memref<?xi64>
    gpu.return
  }
}
