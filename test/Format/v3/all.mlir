// Frozen: every op, type and attribute of format version 3. all.mlirbc is the same in bytecode.

!source = !lane.descriptor<?x64xf16, row_major>
!target = !lane.descriptor<64x64xf32>
!tile = !lane.tile<?x64xf16, row_major>
!ring = !lane.ring<!tile, !tile>
!acc = !lane.acc<64x64xf32>
!short = !lane.tile<48x64xf16>
!square = !lane.tile<64x64xf16>
!words = !lane.tile<64x8xi16>
!wide = !lane.tile<64x128xf16>
!sum = !lane.acc<48x64xf32>

module attributes {
    frozen.enums = [
      #lane.address_space<workgroup>, #lane.all_reduce_op<maximumf>, #lane.compilation_target<fatbin>,
      #lane.dim<z>, #lane.prune_2to4_spmat_flag<PRUNE_AND_CHECK>, #lane.shuffle_mode<down>,
      #lane.spgemm_work_estimation_or_compute_kind<COMPUTE>, #lane.mat_transpose_mode<TRANSPOSE>,
      #lane.mma_element_wise<extf>, #lane.mapping_id<linear_dim_9>, #lane.processor<thread_y>,
      #lane.interleave<interleave_32b>, #lane.l2promo<l2promo_256b>, #lane.oob<nan>,
      #lane.swizzle<swizzle_128b>],
    frozen.others = [
      #lane.layout<col_major>, #lane.major<mn>, #lane.operand<c>, #lane.matrix_dim<k>,
      #lane.target_property<feature>, #lane.dpp_control<wave_ror>,
      #lane<cluster(size = 4, stride = 2)>, #lane.target<"gfx1100", wave = 64>]} {
  gpu.module @m {
    gpu.func @lanes(%floats: memref<8xf32>, %words: memref<8xi32>, %masks: memref<2xi64>) kernel
        attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i32
      %t = gpu.thread_id x
      %n = arith.index_cast %t : index to i32
      %v = arith.sitofp %n : i32 to f32
      %odd = arith.trunci %n : i32 to i1
      %pair = vector.from_elements %n, %one : vector<2xi32>

      %0, %ok = lane.shuffle xor %v, %one uniform cluster(size = 16, stride = 2) partial : f32
      %1 = lane.permute %0 [-1, 0, 1, 2] else %v cluster(size = 8) : f32
      %2 = lane.permute %1 affine_map<(i) -> ((i floordiv 4) * 4 + (i + 1) mod 4)> : f32
      %3 = lane.dpp row_shl(3) %2 else %v {bank_mask = 7 : i32, row_mask = 5 : i32} : f32
      %4 = lane.relayout %pair row_major to col_major cluster(size = 4) : vector<2xi32>
      %5 = lane.reduce maxnumf %3 cluster(size = 16) partial fastmath<nnan> : f32
      %6 = lane.reduce %n workgroup : i32 {
      ^bb0(%left: i32, %right: i32):
        lane.yield %right : i32
      }
      %7, %8 = lane.scan add %3 exclusive reverse segments %odd cluster(size = 16) partial fastmath<nsz> total : f32
      %9 = lane.scan %n exclusive identity(%one : i32) workgroup : i32 {
      ^bb0(%left: i32, %right: i32):
        %sum = arith.ori %left, %right : i32
        lane.yield %sum : i32
      }
      %10 = lane.reduce_scatter add %4 cluster(size = 8) : vector<2xi32>
      %11, %12 = lane.arg_reduce minimumf %7, %n cluster(size = 8) partial : f32, i32
      %13, %14 = lane.sort %10 with %3 descending unsigned cluster(size = 8) : i32, f32
      %15, %16 = lane.top_k 2 %4 with %pair smallest unsigned cluster(size = 4) : vector<2xi32>, vector<2xi32>
      %17 = lane.any %odd cluster(size = 2) partial
      %18 = lane.all %ok cluster(size = 4)
      %both = arith.andi %17, %18 : i1
      %19 = lane.ballot %both cluster(size = 8)
      %20 = lane.match %13 cluster(size = 8) partial : i32

      %first = arith.cmpi eq, %t, %c1 : index
      scf.if %first {
        %f = vector.from_elements %0, %1, %3, %5, %7, %8, %11, %14 : vector<8xf32>
        %w = vector.from_elements %6, %9, %10, %12, %13, %15, %16, %n : vector<8xi32>
        vector.store %f, %floats[%c0] : memref<8xf32>, vector<8xf32>
        vector.store %w, %words[%c0] : memref<8xi32>, vector<8xi32>
        memref.store %19, %masks[%c0] : memref<2xi64>
        memref.store %20, %masks[%c1] : memref<2xi64>
      }
      gpu.return
    }

    gpu.func @tiles(%m: memref<64x64xf16>, %out: memref<64x64xf32>) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %two = arith.constant 2.0 : f32
      %is_row = lane.is_layout row_major %m : memref<64x64xf16>
      %is_k = lane.is_major k of a %m : memref<64x64xf16>
      %is_amd = lane.target_is vendor "amd"
      %limit = lane.workgroup_memory_limit
      %size = arith.minui %limit, %c64 : index
      %both = arith.andi %is_row, %is_k : i1
      %any = arith.ori %both, %is_amd : i1
      %start = arith.select %any, %c0, %c1 : index

      %source = lane.descriptor %m tile [%size] peers %c1 {
          interleave = #lane.interleave<none>, l2promo = #lane.l2promo<l2promo_64b>, oob = #lane.oob<nan>,
          swizzle = #lane.swizzle<swizzle_64b>} : memref<64x64xf16> -> !source
      %target = lane.descriptor %out : memref<64x64xf32> -> !target
      %ring = lane.ring %c1 of %source, %source : !source, !source
      lane.ring_load %ring (%start, %c0), (%c0, %c0) : !ring
      %a, %b = lane.ring_wait %ring : !ring
      %0 = lane.acc_splat %two : !acc
      %1 = lane.mma %a, %b, %0 {transpose_b = #lane.mat_transpose_mode<TRANSPOSE>} : !tile, !tile, !acc
      %2 = lane.mma_wait %1 pending 0 : !acc
      %3 = lane.acc_reduce add %2 over n : !acc -> !lane.acc<64x1xf32>
      %all = lane.acc_reduce add %3 over m : !lane.acc<64x1xf32> -> !lane.acc<1x1xf32>
      %total = lane.acc_extract %all : !lane.acc<1x1xf32>
      %4 = lane.acc_broadcast %3 [%size] : !lane.acc<64x1xf32> -> !lane.acc<64x?xf32>
      %5 = lane.acc_elementwise subf %4, %2 : (!lane.acc<64x?xf32>, !acc) -> !acc
      %6 = lane.acc_map %5 : (!acc) -> !acc {
      ^bb0(%value: f32, %row: index, %column: index):
        %twice = arith.mulf %value, %two : f32
        lane.yield %twice : f32
      }
      lane.acc_store %6, %target(%c0, %c0) : !acc, !target
      gpu.return
    }

    gpu.func @streams(%m: memref<64x64xf16>, %out: memref<48x64xf32>) kernel
        attributes {known_block_size = array<i32: 192, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %part = lane.descriptor %m : memref<64x64xf16> -> !lane.descriptor<48x64xf16>
      %whole = lane.descriptor %m : memref<64x64xf16> -> !lane.descriptor<64x64xf16>
      %row = lane.descriptor %m : memref<64x64xf16> -> !lane.descriptor<1x64xf16>
      %target = lane.descriptor %out : memref<48x64xf32> -> !lane.descriptor<48x64xf32>
      %ring = lane.ring %c1 of %part, %whole : !lane.descriptor<48x64xf16>, !lane.descriptor<64x64xf16>
      %stream = lane.ring_stream %c1 of %ring : !lane.ring<!short, !square> {
      ^bb0(%number: index):
        lane.yield %c1, %number, %c0, %c0 : index, index, index, index
      }
      %a, %b = lane.ring_wait %stream : !lane.ring<!short, !square>
      %0 = lane.tile_to_acc %a : !short -> !sum
      %1 = lane.acc_load %row(%c0, %c0) : !lane.descriptor<1x64xf16> -> !lane.acc<1x64xf32>
      %2 = lane.acc_map %0, %1 : (!sum, !lane.acc<1x64xf32>) -> !sum {
      ^bb0(%value: f32, %bias: f32, %i: index, %j: index):
        %shifted = arith.subf %value, %bias : f32
        lane.yield %shifted : f32
      }
      %3 = lane.acc_to_tile %2 : !sum -> !short
      %4 = lane.acc_splat %zero : !sum
      %5 = lane.in_turn -> !sum {
        %started = lane.mma %3, %b, %4 : !short, !square, !sum
        lane.yield %started : !sum
      }
      %6 = lane.mma_wait %5 pending 0 : !sum
      lane.acc_store %6, %target(%c0, %c0) : !sum, !lane.descriptor<48x64xf32>
      gpu.return
    }
  }

  gpu.module @sparsity {
    gpu.func @sparse(%m: memref<64x64xf16>, %meta: memref<64x8xi16>, %out: memref<64x64xf32>) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %values = lane.descriptor %m : memref<64x64xf16> -> !lane.descriptor<64x64xf16>
      %places = lane.descriptor %meta : memref<64x8xi16> -> !lane.descriptor<64x8xi16>
      %dense = lane.descriptor %m : memref<64x64xf16> -> !lane.descriptor<64x128xf16>
      %target = lane.descriptor %out : memref<64x64xf32> -> !target
      %ring = lane.ring %c1 of %values, %places, %dense
          : !lane.descriptor<64x64xf16>, !lane.descriptor<64x8xi16>, !lane.descriptor<64x128xf16>
      lane.ring_load %ring (%c0, %c0), (%c0, %c0), (%c0, %c0) : !lane.ring<!square, !words, !wide>
      %a, %which, %b = lane.ring_wait %ring : !lane.ring<!square, !words, !wide>
      %0 = lane.acc_splat %zero : !acc
      %1 = lane.mma %a, %b, %0 sparse %which : !square, !wide, !acc, !words
      %2 = lane.mma_wait %1 pending 0 : !acc
      lane.acc_store %2, %target(%c0, %c0) : !acc, !target
      gpu.return
    }
  }

  func.func @compress(%dense: vector<16xbf16>) -> (vector<8xbf16>, i16) {
    %values, %meta = lane.compress PRUNE_ONLY %dense : vector<16xbf16>
    return %values, %meta : vector<8xbf16>, i16
  }

  func.func private @rounded(%a: !lane.tile<16x16xf32>, %sum: !lane.acc<16x16xf32>) -> !lane.acc<16x16xf32> {
    %0 = lane.mma %a, %a, %sum {tf32} : !lane.tile<16x16xf32>, !lane.tile<16x16xf32>, !lane.acc<16x16xf32>
    return %0 : !lane.acc<16x16xf32>
  }

  func.func private @scaled(%a: !lane.tile<16x64xi8>, %scales: !lane.tile<4x16xf8E8M0FNU>,
                            %sum: !lane.acc<16x16xf32>) -> !lane.acc<16x16xf32> {
    %0 = lane.mma %a, %a, %sum scales %scales, %scales {fp4} : !lane.tile<16x64xi8>, !lane.tile<16x64xi8>,
        !lane.acc<16x16xf32>, !lane.tile<4x16xf8E8M0FNU>, !lane.tile<4x16xf8E8M0FNU>
    return %0 : !lane.acc<16x16xf32>
  }

  gpu.module @peers {
    gpu.func @gather(%out: memref<2xi32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %has_peers = lane.target_is feature "tma"
      scf.if %has_peers {
        %w = gpu.block_id x
        %own = arith.index_cast %w : index to i32
        %all = lane.peer_gather %own : vector<2xi32>
        vector.store %all, %out[%c0] : memref<2xi32>, vector<2xi32>
      }
      gpu.return
    }
  }

  gpu.module @rectangles {
    gpu.func @rectangle(%m: memref<64x64xf16>, %out: memref<64x64xf32>) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0.0 : f32
      %w = gpu.block_id x
      %row = affine.apply affine_map<(w) -> (w floordiv 2 * 32)>(%w)
      %column = affine.apply affine_map<(w) -> (w mod 2 * 32)>(%w)
      %rows = lane.descriptor %m peers %c2 : memref<64x64xf16> -> !lane.descriptor<32x64xf16>
      %columns = lane.descriptor %m peers %c2 {lane.peer_stride = 2} : memref<64x64xf16> -> !lane.descriptor<32x64xf16>
      %target = lane.descriptor %out : memref<64x64xf32> -> !lane.descriptor<32x32xf32>
      %ring = lane.ring %c1 of %rows, %columns : !lane.descriptor<32x64xf16>, !lane.descriptor<32x64xf16>
      lane.ring_load %ring (%row, %c0), (%column, %c0) : !lane.ring<!lane.tile<32x64xf16>, !lane.tile<32x64xf16>>
      %a, %b = lane.ring_wait %ring : !lane.ring<!lane.tile<32x64xf16>, !lane.tile<32x64xf16>>
      %0 = lane.acc_splat %zero : !lane.acc<32x32xf32>
      %1 = lane.mma %a, %b, %0 : !lane.tile<32x64xf16>, !lane.tile<32x64xf16>, !lane.acc<32x32xf32>
      %2 = lane.mma_wait %1 pending 0 : !lane.acc<32x32xf32>
      lane.acc_store %2, %target(%row, %column) : !lane.acc<32x32xf32>, !lane.descriptor<32x32xf32>
      gpu.return
    }
  }

  gpu.module @scattered {
    gpu.func @windows(%x: memref<4x4x4x16xf16>, %rows: memref<16xi32>, %out: memref<16x16xf16>) kernel
        attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %source = lane.window_descriptor %x places [%c2, %c2] strides [2, 1] before [1, -1]
          : memref<4x4x4x16xf16> -> !lane.descriptor<16x16xf16>
      %target = lane.gather_descriptor %out rows %rows
          : memref<16x16xf16>, memref<16xi32> -> !lane.descriptor<16x16xf16>
      %0 = lane.acc_load %source(%c0, %c2, %c1, %c0) : !lane.descriptor<16x16xf16> -> !lane.acc<16x16xf16>
      lane.acc_store %0, %target(%c0, %c0) : !lane.acc<16x16xf16>, !lane.descriptor<16x16xf16>
      gpu.return
    }
  }

  gpu.module @talk {
    gpu.func @count(%words: memref<2xi32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %five = arith.constant 5 : i32
      %old = lane.atomic_add %five, %words[%c0] acquire release : memref<2xi32>
      lane.fence acquire release workgroup
      %new = lane.atomic_load %words[%c0] acquire : memref<2xi32>
      lane.atomic_store %new, %words[%c1] release : memref<2xi32>
      gpu.return
    }

    gpu.func @sums(%m: memref<16x16xf32>, %out: memref<16x16xf32>, %counter: memref<1xi32>, %total: memref<f32>) kernel
        attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %own = gpu.block_id x
      %source = lane.descriptor %m : memref<16x16xf32> -> !lane.descriptor<16x16xf32>
      %target = lane.descriptor %out : memref<16x16xf32> -> !lane.descriptor<16x16xf32>
      %0 = lane.acc_load %source(%c0, %c0) : !lane.descriptor<16x16xf32> -> !lane.acc<16x16xf32>
      %1 = lane.acc_scan add %0 over n exclusive reverse : !lane.acc<16x16xf32>
      %2 = lane.acc_transpose %1 : !lane.acc<16x16xf32> -> !lane.acc<16x16xf32>
      lane.acc_add %2, %target(%c0, %c0) turn %own of %counter[%c0]
          : !lane.acc<16x16xf32>, !lane.descriptor<16x16xf32>, memref<1xi32>
      lane.acc_for_each %0 : !lane.acc<16x16xf32> {
      ^bb0(%element: f32, %row: index, %column: index):
        %old = lane.atomic_add %element, %total[] : memref<f32>
      }
      gpu.return
    }
  }

  memref.global "private" constant @weights : memref<2xf32> = dense<[1.0, 2.0]>
  memref.global "private" @state : memref<2xf32> = dense<0.0>

  func.func @host() {
    %count = lane.multiprocessors
    %memory = lane.workspace %count
    %weights = lane.device_constant @weights : memref<2xf32>
    %clusters = lane.resident_clusters %count
    %state = lane.device_global @state : memref<2xf32>
    return
  }
}
