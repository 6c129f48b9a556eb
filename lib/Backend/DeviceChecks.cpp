//===- DeviceChecks.cpp - What would stop LLVM's back ends ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/DeviceChecks.h"
#include "Support/Kernel.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
struct Instruction {
  StringLiteral prefix;
  Feature feature;
};

struct DppCodes {
  int64_t first, last, step;
  Feature feature;
};
} // namespace

/// The first row that matches counts.
constexpr Instruction kInstructions[] = {
    {"amdgcn.update.dpp", Feature::Dpp},
    {"amdgcn.mov.dpp8", Feature::Dpp8},
    {"amdgcn.mov.dpp", Feature::Dpp},
    {"amdgcn.permlane16.swap", Feature::Permlane16Swap},
    {"amdgcn.permlane32.swap", Feature::Permlane32Swap},
    {"amdgcn.permlane16.var", Feature::Permlane16Var},
    {"amdgcn.permlanex16.var", Feature::Permlane16Var},
    {"amdgcn.ds.bpermute.fi", Feature::Permlane16Var},
    {"amdgcn.permlane16", Feature::Permlane16},
    {"amdgcn.permlanex16", Feature::Permlane16},
    {"amdgcn.permlane64", Feature::Permlane64},
    {"amdgcn.permlane.", Feature::PermlaneGroup},
    {"nvvm.elect", Feature::Tma},
    {"nvvm.redux.sync.f", Feature::ReduxF32},
    {"nvvm.redux", Feature::Redux},
    {"nvvm.setmax", Feature::SetMaxNReg},
    {"nvvm.ldmatrix", Feature::LdMatrix},
    {"nvvm.stmatrix", Feature::StMatrix},
    {"nvvm.cp.async", Feature::CpAsync},
    {"nvvm.tcgen05", Feature::Tcgen05},
    {"nvvm.wgmma", Feature::Wgmma},
};

constexpr DppCodes kDppCodes[] = {{0x000, 0x0FF, 1, Feature::Dpp},
                                  {0x101, 0x10F, 1, Feature::Dpp},
                                  {0x111, 0x11F, 1, Feature::Dpp},
                                  {0x121, 0x12F, 1, Feature::Dpp},
                                  {0x130, 0x13C, 4, Feature::DppWave},
                                  {0x140, 0x141, 1, Feature::Dpp},
                                  {0x142, 0x143, 1, Feature::DppWave},
                                  {0x150, 0x15F, 1, Feature::DppRowShare},
                                  {0x160, 0x16F, 1, Feature::DppRowXmask}};

/// The name of the intrinsic that `op` stands for, without `llvm.`, or nothing.
static std::string getIntrinsic(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (name.consume_front("rocdl."))
    return ("amdgcn." + name).str();
  if (name == "nvvm.redux.sync" && op->getResult(0).getType().isF32())
    return "nvvm.redux.sync.f";
  if (name.starts_with("nvvm."))
    return name.str();
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
    name = call.getIntrin();
  else if (auto direct = dyn_cast<LLVM::CallOp>(op))
    name = direct.getCallee().value_or("");
  return name.consume_front("llvm.") ? name.str() : "";
}

static LogicalResult require(Operation *op, const Target &target,
                             const Twine &what, Feature feature) {
  if (target.has(feature))
    return success();
  return emitError(op->getLoc())
         << what << " needs the feature '" << stringify(feature) << "', which "
         << target.getName()
         << " lacks; use a lane op, or choose by lane.target_is";
}

static LogicalResult checkDpp(Operation *op, const Target &target,
                              unsigned controlOperand) {
  Type type = op->getResult(0).getType();
  if (Type element = getElementTypeOrSelf(type);
      element.isIntOrFloat() && element.getIntOrFloatBitWidth() < 16 &&
      type == element)
    return emitError(op->getLoc()) << "DPP cannot move " << type
                                   << "; widen it to 16 bits, or use lane.dpp";
  std::optional<int64_t> code;
  if (auto control = op->getAttrOfType<IntegerAttr>("dppCtrl"))
    code = control.getInt();
  else if (controlOperand < op->getNumOperands())
    code = getConstantIntValue(op->getOperand(controlOperand));
  if (!code)
    return emitError(op->getLoc(), "a DPP control must be a constant");
  std::string what = "the DPP control 0x" + llvm::utohexstr(*code);
  for (const DppCodes &codes : kDppCodes)
    if (*code >= codes.first && *code <= codes.last &&
        (*code - codes.first) % codes.step == 0)
      return require(op, target, what, codes.feature);
  return emitError(op->getLoc())
         << what << " is reserved; lane.dpp takes controls by name";
}

static LogicalResult checkInstruction(Operation *op, const Target &target) {
  std::string storage = getIntrinsic(op);
  StringRef name = storage;
  bool isAmd = target.getVendor() == Vendor::AMD;
  if (name.starts_with(isAmd ? "nvvm." : "amdgcn."))
    return emitError(op->getLoc())
           << name << " is another vendor's, but the target is "
           << target.getName()
           << "; use a lane op, or choose by lane.target_is";
  const auto *row = llvm::find_if(kInstructions, [&](const Instruction &known) {
    return name.starts_with(known.prefix);
  });
  if (row != std::end(kInstructions) &&
      failed(require(op, target, name, row->feature)))
    return failure();
  if (op->getNumResults() != 1)
    return success();
  if (row != std::end(kInstructions) && row->feature == Feature::Dpp)
    return checkDpp(op, target, name.contains("update") ? 2 : 1);
  if (target.getWaveSize() != 64)
    return success();
  if (name.starts_with("amdgcn.ballot") &&
      op->getResult(0).getType().isInteger(32))
    return emitError(op->getLoc())
           << "a ballot of 32 bits cannot hold the wave of " << target.str()
           << "; use i64, or lane.ballot";
  if (name.starts_with("amdgcn.wave.shuffle") &&
      !target.has(Feature::DsBpermuteWave64))
    return require(op, target, name + " in wave 64", Feature::Permlane64);
  return success();
}

static LogicalResult checkPtxName(Operation *op, LLVM::Linkage linkage) {
  static const llvm::Regex identifier(
      "^([A-Za-z]|[_$][A-Za-z0-9_$])[A-Za-z0-9_$]*$");
  StringRef name = SymbolTable::getSymbolName(op);
  // LLVM respells the names that nothing outside can see.
  if (linkage == LLVM::Linkage::Internal || linkage == LLVM::Linkage::Private ||
      name.starts_with("llvm.") || identifier.match(name))
    return success();
  return emitError(op->getLoc())
         << "PTX cannot spell the name '" << name
         << "'; use letters, digits and underscores, and start with a letter";
}

LogicalResult lane::checkWorkgroupMemory(Operation *module,
                                         const Target &target) {
  bool anyFailed = false;
  module->walk([&](FunctionOpInterface function) {
    Kernel kernel(function, target);
    if (function.isExternal() || !kernel.isEntry())
      return;
    if (uint64_t bytes = kernel.getWorkgroupBytes();
        bytes > target.getWorkgroupMemoryLimit()) {
      function.emitError() << "this kernel needs " << bytes
                           << " bytes of workgroup memory, but "
                           << target.getName() << " has "
                           << target.getWorkgroupMemoryLimit();
      anyFailed = true;
    }
  });
  return failure(anyFailed);
}

LogicalResult lane::checkDeviceCode(Operation *module, const Target &target) {
  bool anyFailed = false, isPtx = target.getVendor() == Vendor::NVIDIA;
  module->walk([&](Operation *op) {
    anyFailed |= failed(checkInstruction(op, target));
    if (auto function = dyn_cast<LLVM::LLVMFuncOp>(op); function && isPtx)
      anyFailed |= failed(checkPtxName(op, function.getLinkage()));
    if (auto global = dyn_cast<LLVM::GlobalOp>(op); global && isPtx)
      anyFailed |= failed(checkPtxName(op, global.getLinkage()));
  });
  return failure(anyFailed);
}
