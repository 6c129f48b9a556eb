// Each fault is reported with its place in the source and its lane.
// DEFINE: %{entry} =
// DEFINE: %{chip} = gfx942
// DEFINE: %{check} = not lane-run %s --target %{chip} --entry %{entry} --block 128 --arg 128xi32 --max-steps 100000 2>&1 \
// DEFINE:   | FileCheck %s --check-prefix=%{entry}

gpu.module @m {
  // REDEFINE: %{entry} = OUTSIDE
  // RUN: %{check}
  gpu.func @OUTSIDE(%m: memref<128xi32>) kernel {
    %c1 = arith.constant 1 : index
    %t = gpu.thread_id x
    %next = arith.addi %t, %c1 : index
    // OUTSIDE: faults.mlir:[[@LINE+2]]:10: error: out-of-bounds access: index 128 in dimension 0, which has size 128
    // OUTSIDE: lane 63
    %v = memref.load %m[%next] : memref<128xi32>
    memref.store %v, %m[%t] : memref<128xi32>
    gpu.return
  }

  // REDEFINE: %{entry} = BARRIER
  // RUN: %{check}
  gpu.func @BARRIER(%m: memref<128xi32>) kernel {
    %c5 = arith.constant 5 : index
    %t = gpu.thread_id x
    %low = arith.cmpi ult, %t, %c5 : index
    scf.if %low {
      // BARRIER: faults.mlir:[[@LINE+2]]:7: error: a barrier is missed by 59 lanes
      // BARRIER: lane 5
      gpu.barrier
    }
    gpu.return
  }

  // REDEFINE: %{entry} = SUBGROUP
  // RUN: %{check}
  gpu.func @SUBGROUP(%m: memref<128xi32>) kernel {
    %c64 = arith.constant 64 : index
    %t = gpu.thread_id x
    %low = arith.cmpi ult, %t, %c64 : index
    scf.if %low {
      // SUBGROUP: faults.mlir:[[@LINE+1]]:7: error: a barrier is missed by subgroup 1, which has ended
      gpu.barrier
    }
    gpu.return
  }

  // REDEFINE: %{entry} = CLUSTER
  // RUN: %{check}
  // REDEFINE: %{chip} = sm90
  // RUN: %{check}
  // REDEFINE: %{chip} = gfx942
  gpu.func @CLUSTER(%m: memref<128xi32>) kernel {
    %t = gpu.thread_id x
    %n = arith.index_cast %t : index to i32
    %v = memref.load %m[%t] : memref<128xi32>
    %differs = arith.cmpi ne, %v, %n : i32
    scf.if %differs {
      // CLUSTER: faults.mlir:[[@LINE+1]]:12: error: this op needs every lane of a cluster, but lane 0 {{.*}}; add 'partial'
      %r = lane.reduce add %n cluster(size = 8) : i32
      memref.store %r, %m[%t] : memref<128xi32>
    }
    gpu.return
  }

  // REDEFINE: %{entry} = INACTIVE
  // RUN: %{check}
  gpu.func @INACTIVE(%m: memref<128xi32>) kernel {
    %c1 = arith.constant 1 : i32
    %t = gpu.thread_id x
    %n = arith.index_cast %t : index to i32
    %differs = arith.cmpi ne, %n, %c1 : i32
    scf.if %differs {
      %r, %ok = lane.shuffle xor %n, %c1 partial : i32
      // INACTIVE: faults.mlir:[[@LINE+2]]:7: error: {{.*}} depends on an inactive lane
      // INACTIVE: lane 0
      memref.store %r, %m[%t] : memref<128xi32>
    }
    gpu.return
  }

  // REDEFINE: %{entry} = UNSETTLED
  // RUN: %{check}
  gpu.func @UNSETTLED(%m: memref<128xi32>) kernel {
    %t = gpu.thread_id x
    %n = arith.index_cast %t : index to i32
    // This is row_bcast:15, with row 0 enabled.
    %r = rocdl.update.dpp %n, %n with 322, 15, 15, false : i32
    // UNSETTLED: faults.mlir:[[@LINE+1]]:5: error: {{.*}} depends on a case in which the hardware's behaviour is unsettled
    memref.store %r, %m[%t] : memref<128xi32>
    gpu.return
  }

  // REDEFINE: %{entry} = ENDLESS
  // RUN: %{check}
  // ENDLESS: error: a workgroup has not ended after 100000 steps
  gpu.func @ENDLESS(%m: memref<128xi32>) kernel {
    cf.br ^again
  ^again:
    cf.br ^again
  }
}
