// Each chip gets its own loads and multiplies, in the first and the last of the four majors.

// DEFINE: %{chip} =
// DEFINE: %{check} = lane-compile %root/examples/matmul.mlir --target %{chip} | FileCheck %s --check-prefix=%{chip}

// REDEFINE: %{chip} = sm80
// RUN: %{check}
// sm80-LABEL: .entry row_row(
// sm80-DAG: cp.async.cg.shared.global
// sm80-DAG: ldmatrix.sync.aligned.m8n8.x4.shared
// sm80-DAG: mma.sync.aligned.m16n8k16
// sm80-LABEL: .entry col_col(
// sm80: ldmatrix.sync.aligned.m8n8.x4.trans

// REDEFINE: %{chip} = sm90
// RUN: %{check}
// sm90-LABEL: .entry row_row(
// sm90: .shared .align 1024
// sm90-DAG: cp.async.bulk.tensor.2d.shared::cluster.global{{.*}}multicast
// sm90-DAG: wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {{.*}}, 0, 0;
// sm90-LABEL: .entry col_col(
// sm90: wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {{.*}}, 1, 1;

// REDEFINE: %{chip} = sm100
// RUN: %{check}
// sm100-LABEL: .entry row_row(
// sm100-DAG: tcgen05.alloc
// sm100-DAG: cp.async.bulk.tensor.2d
// sm100-DAG: tcgen05.mma.cta_group::1.kind::f16
// sm100-DAG: tcgen05.dealloc
// sm100-LABEL: .entry row_col(

// REDEFINE: %{chip} = gfx942
// RUN: %{check}
// gfx942-LABEL: row_row:
// gfx942-DAG: buffer_load_dwordx4
// gfx942-DAG: v_mfma_f32_16x16x16_f16
// gfx942-LABEL: col_col:
// gfx942: v_perm_b32

// REDEFINE: %{chip} = gfx950
// RUN: %{check}
// gfx950-LABEL: row_row:
// gfx950-DAG: buffer_load_dwordx4 {{.*}} lds
// gfx950-DAG: v_mfma_f32_16x16x32_f16
// gfx950-LABEL: col_col:
// gfx950: ds_read_b64_tr_b16

// REDEFINE: %{chip} = gfx1250
// RUN: %{check}
// gfx1250-LABEL: row_row:
// gfx1250-DAG: tensor_load_to_lds
// gfx1250-DAG: v_wmma_f32_16x16x32_f16
// gfx1250-LABEL: col_col:
// gfx1250: ds_load_tr16_b128

// RUN: lane-opt %root/examples/matmul.mlir --lane-lower=target=generic \
// RUN:   | FileCheck %s --check-prefix=generic --implicit-check-not=nvvm. --implicit-check-not=rocdl. --implicit-check-not=lane.
// generic: gpu.barrier
