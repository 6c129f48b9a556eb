//===- CodeObject.cpp - Versions of AMD's code objects --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/CodeObject.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/Module.h"

using namespace llvm;

constexpr StringLiteral kVersionFlag = "amdhsa_code_object_version";
constexpr unsigned kFirstWithHiddenSizes = 500, kFirstWithGenericChips = 600;

/// In HSA's dispatch packet, the bytes at which the three 16-bit sizes of the
/// workgroup start, and the three 32-bit sizes of the grid, in threads.
constexpr unsigned kWorkgroupSizesByte = 4, kGridSizesByte = 12;

/// Gives a body to `function`, which stock MLIR calls with a dimension.
static void readSizeFromPacket(Function *function, bool countsWorkgroups) {
  if (!function || !function->isDeclaration())
    return;
  function->setLinkage(GlobalValue::InternalLinkage);
  IRBuilder<> b(BasicBlock::Create(function->getContext(), "", function));
  Value *packet = b.CreateIntrinsic(Intrinsic::amdgcn_dispatch_ptr, {});
  auto read = [&](unsigned byte, Type *type) {
    Value *sizes = b.CreateConstGEP1_32(b.getInt8Ty(), packet, byte);
    return b.CreateZExt(
        b.CreateLoad(type, b.CreateGEP(type, sizes, function->getArg(0))),
        function->getReturnType());
  };
  Value *size = read(kWorkgroupSizesByte, b.getInt16Ty());
  // A launch has only whole workgroups.
  b.CreateRet(countsWorkgroups
                  ? b.CreateUDiv(read(kGridSizesByte, b.getInt32Ty()), size)
                  : size);
}

Error mlir::lane::setCodeObjectVersion(Module &module, const Target &target,
                                       StringRef abi) {
  // The attribute's verifier allows only 400, 500 and 600.
  unsigned version = 0;
  abi.getAsInteger(10, version);
  if (version < kFirstWithGenericChips && target.getName().contains("generic"))
    return createStringError(target.getName() +
                             " needs code object version 6, but abi is \"" +
                             abi + "\"; use \"600\", or name one chip");
  module.setModuleFlag(Module::Error, kVersionFlag, version);
  if (version < kFirstWithHiddenSizes) {
    readSizeFromPacket(module.getFunction("__ockl_get_local_size"), false);
    readSizeFromPacket(module.getFunction("__ockl_get_num_groups"), true);
  }
  return Error::success();
}

unsigned mlir::lane::getCodeObjectVersion(const Module &module) {
  return mdconst::extract<ConstantInt>(module.getModuleFlag(kVersionFlag))
      ->getZExtValue();
}
