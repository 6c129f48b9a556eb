//===- Sparse.cpp - Refuses the calls of a sparse library -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// MLIR's wrappers have these only if built with cuSPARSE, and never on AMD.
// `lane-compile` refuses their ops. Code from another pipeline loads, and gets
// an error at the first call.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Driver.h"

static void *refuse(const std::string &name) {
  mlir::lane::runtime::fail(
      name + " needs cuSPARSE, which this runtime does not wrap; link MLIR's "
             "own CUDA runtime, built with MLIR_ENABLE_CUDA_CUSPARSE");
  return nullptr;
}

#define LANEWISE_REFUSE(NAME)                                                  \
  void *mgpu##NAME() { return refuse("mgpu" #NAME); }

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

LANEWISE_REFUSE(CreateBsr)
LANEWISE_REFUSE(CreateCoo)
LANEWISE_REFUSE(CreateCooAoS)
LANEWISE_REFUSE(CreateCsc)
LANEWISE_REFUSE(CreateCsr)
LANEWISE_REFUSE(CreateCuSparseLtDnMat)
LANEWISE_REFUSE(CreateDnMat)
LANEWISE_REFUSE(CreateDnVec)
LANEWISE_REFUSE(CreateSparseEnv)
LANEWISE_REFUSE(CreateSparseLtEnv)
LANEWISE_REFUSE(CuSparseLtSpMM)
LANEWISE_REFUSE(CuSparseLtSpMMBufferSize)
LANEWISE_REFUSE(CusparseLtCreate2To4SpMat)
LANEWISE_REFUSE(DestroyCuSparseLtDnMat)
LANEWISE_REFUSE(DestroyCuSparseLtSpMat)
LANEWISE_REFUSE(DestroyDnMat)
LANEWISE_REFUSE(DestroyDnVec)
LANEWISE_REFUSE(DestroySpMat)
LANEWISE_REFUSE(DestroySparseEnv)
LANEWISE_REFUSE(DestroySparseLtEnv)
LANEWISE_REFUSE(SDDMM)
LANEWISE_REFUSE(SDDMMBufferSize)
LANEWISE_REFUSE(SetCsrPointers)
LANEWISE_REFUSE(SpGEMMCompute)
LANEWISE_REFUSE(SpGEMMCopy)
LANEWISE_REFUSE(SpGEMMCreateDescr)
LANEWISE_REFUSE(SpGEMMDestroyDescr)
LANEWISE_REFUSE(SpGEMMWorkEstimation)
LANEWISE_REFUSE(SpMM)
LANEWISE_REFUSE(SpMMBufferSize)
LANEWISE_REFUSE(SpMV)
LANEWISE_REFUSE(SpMVBufferSize)
LANEWISE_REFUSE(SpMatGetSize)

} // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
