// RUN: lane-run %s --target sm90 | FileCheck %s
// RUN: not lane-run %s --target gfx942 2>&1 | FileCheck %s --check-prefix=AMD

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @which(%out: memref<2x4xindex>) kernel {
      %x = gpu.block_id x
      %y = gpu.block_id y
      %has = lane.target_is feature "tma"
      scf.if %has {
        %cluster = gpu.cluster_id x
        %place = gpu.cluster_block_id y
        %both = affine.apply affine_map<(cluster, place) -> (10 * cluster + place)>(%cluster, %place)
        memref.store %both, %out[%y, %x] : memref<2x4xindex>
      }
      gpu.return
    }
  }
  func.func @main() {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %two = arith.constant 2 : index
    %four = arith.constant 4 : index
    %out = gpu.alloc host_shared () : memref<2x4xindex>
    // AMD: :[[@LINE+1]]:5: error: this launch asks for clusters, which gfx942 lacks
    gpu.launch_func @m::@which clusters in (%two, %two, %one) blocks in (%four, %two, %one) threads in (%one, %one, %one) args(%out : memref<2x4xindex>)
    // CHECK: ( ( 0, 0, 10, 10 ), ( 1, 1, 11, 11 ) )
    %all = vector.load %out[%zero, %zero] : memref<2x4xindex>, vector<2x4xindex>
    vector.print %all : vector<2x4xindex>
    return
  }
}
