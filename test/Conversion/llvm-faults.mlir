// LLVM 22's AMD back end miscompiles or crashes on this correct IR, which a simulator cannot see.
// RUN: lane-compile %s --target gfx942 | FileCheck %s --check-prefixes=CHECK,GFX942
// RUN: lane-compile %s --target gfx1250 | FileCheck %s --check-prefixes=CHECK,GFX1250
// RUN: lane-opt %s --lane-lower=target=gfx942 | mlir-opt --convert-scf-to-cf --convert-gpu-to-rocdl=chipset=gfx942 \
// RUN:   --reconcile-unrealized-casts --gpu-module-to-binary=format=isa | FileCheck %s --check-prefix=STOCK

// STOCK: bytes_of_24_bit_elements:{{.*}}s_endpgm

gpu.module @m {
  // CHECK-LABEL: {{^}}mask_with_all_upper_lanes:
  // GFX942-NOT: s_mov_b64 {{.*}}, 0xffffffff{{[0-9a-f]}}
  // CHECK: s_endpgm
  gpu.func @mask_with_all_upper_lanes(%m: memref<64xi32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi32>
    %fill = arith.constant 5 : i32
    %r = lane.permute %v affine_map<(i) -> (18 - i)> else %fill : i32
    memref.store %r, %m[%t] : memref<64xi32>
    gpu.return
  }

  // CHECK-LABEL: {{^}}only_user_in_a_branch:
  // GFX1250-NOT: {{v_cmpx|saveexec}}
  // GFX1250: dpp8
  // CHECK: s_endpgm
  gpu.func @only_user_in_a_branch(%m: memref<64xi32>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi32>
    %r = lane.permute %v [7, 4, 1, 6, 3, 0, 5, 2] : i32
    %odd = arith.trunci %v : i32 to i1
    scf.if %odd {
      memref.store %r, %m[%t] : memref<64xi32>
    }
    gpu.return
  }

  // CHECK-LABEL: {{^}}narrow_bitwise_reduction:
  // CHECK-NOT: v_bitop3_b16{{.*}}dpp
  // CHECK: s_endpgm
  gpu.func @narrow_bitwise_reduction(%m: memref<64xi16>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi16>
    %r = lane.reduce xor %v cluster(size = 4) : i16
    memref.store %r, %m[%t] : memref<64xi16>
    gpu.return
  }

  // CHECK-LABEL: {{^}}carry_of_masked_rows:
  // CHECK-NOT: _co_{{.*}}dpp {{.*}} row_mask:0x{{[^f]}}
  // CHECK: s_endpgm
  gpu.func @carry_of_masked_rows(%m: memref<64xi128>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xi128>
    %r = lane.scan add %v : i128
    memref.store %r, %m[%t] : memref<64xi128>
    gpu.return
  }

  // The product of -1 and 0 is -0, to which nothing but -0 may be added.
  // CHECK-LABEL: {{^}}rounded_products:
  // CHECK-NOT: v_fma_mix{{[a-z_0-9]+ [^,]+, [^,]+, [^,]+}}, 0{{( |$)}}
  // GFX942: v_fma_mixhi_f16
  // CHECK-NOT: v_fma_mix{{[a-z_0-9]+ [^,]+, [^,]+, [^,]+}}, 0{{( |$)}}
  // CHECK: s_endpgm
  gpu.func @rounded_products(%m: memref<64xvector<2xf32>>, %pairs: memref<64xvector<2xf16>>,
                             %halves: memref<2x64xf16>, %x: f32) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xvector<2xf32>>
    %both = vector.broadcast %x : f32 to vector<2xf32>
    %products = arith.mulf %v, %both : vector<2xf32>
    %pair = arith.truncf %products : vector<2xf32> to vector<2xf16>
    memref.store %pair, %pairs[%t] : memref<64xvector<2xf16>>
    %a = vector.extract %v[0] : f32 from vector<2xf32>
    %b = vector.extract %v[1] : f32 from vector<2xf32>
    %product = arith.mulf %a, %b : f32
    %half = arith.truncf %product : f32 to f16
    memref.store %half, %halves[%c0, %t] : memref<2x64xf16>
    %quotient = arith.divf %a, %x fastmath<afn> : f32
    %other = arith.truncf %quotient : f32 to f16
    memref.store %other, %halves[%c1, %t] : memref<2x64xf16>
    gpu.return
  }

  // CHECK-LABEL: {{^}}bytes_of_24_bit_elements:
  // CHECK: s_endpgm
  gpu.func @bytes_of_24_bit_elements(%m: memref<64xvector<3x3xi24>>) kernel {
    %t = gpu.thread_id x
    %v = memref.load %m[%t] : memref<64xvector<3x3xi24>>
    %odd = arith.index_cast %t : index to i1
    %r = scf.if %odd -> vector<3x3xi24> {
      %sum = lane.reduce add %v partial : vector<3x3xi24>
      scf.yield %sum : vector<3x3xi24>
    } else {
      %zero = arith.constant dense<0> : vector<3x3xi24>
      scf.yield %zero : vector<3x3xi24>
    }
    %moved = lane.permute %r [1, 0] : vector<3x3xi24>
    memref.store %moved, %m[%t] : memref<64xvector<3x3xi24>>
    gpu.return
  }
}
