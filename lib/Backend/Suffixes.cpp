//===- Suffixes.cpp - The suffix that NVIDIA code needs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Suffixes.h"

#include "Backend/UpstreamTarget.h"
#include "Conversion/TileConversion.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
struct Instruction {
  /// A part of its PTX, and of the name of its op or intrinsic.
  StringLiteral name;
  Feature feature;
  Suffix suffix;
};

struct Need {
  Suffix suffix;
  Location location;
  StringRef reason;
};
} // namespace

/// The first row that matches counts.
constexpr Instruction kInstructions[] = {
    {"wgmma", Feature::Wgmma, Suffix::Chip},
    {"kind::i8", Feature::Tcgen05I8, Suffix::Chip},
    {"tcgen05.mma.mxf4", Feature::Tcgen05, Suffix::Chip},
    {"tcgen05", Feature::Tcgen05, Suffix::Family},
    {"tensormap.replace", Feature::Tma, Suffix::Family},
    {"setmax", Feature::SetMaxNReg, Suffix::Family},
    {"redux.sync.f", Feature::ReduxF32, Suffix::Family}};

/// This instruction is younger than the chips that have it.
constexpr StringLiteral kMapFence = "fence.proxy.tensormap";

/// What a kernel may declare, unless its target has the suffix `a`.
constexpr uint64_t kMostDeclaredBytes = 48 << 10;

/// The text by which `op` names an instruction, if it does.
static StringRef getInstructionText(Operation *op) {
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
    return assembly.getAsmString();
  if (auto assembly = dyn_cast<NVVM::InlinePtxOp>(op))
    return assembly.getPtxCode();
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
    return call.getIntrin();
  if (auto redux = dyn_cast<NVVM::ReduxOp>(op))
    return redux.getType().isF32() ? "redux.sync.f" : "";
  if (auto multiply = dyn_cast<NVVM::Tcgen05MMAOp>(op);
      multiply && multiply.getKind() == NVVM::Tcgen05MMAKind::I8)
    return "kind::i8";
  if (auto multiply = dyn_cast<NVVM::Tcgen05MMABlockScaleOp>(op);
      multiply && multiply.getKind() != NVVM::MMABlockScaleKind::MXF8F6F4)
    return "tcgen05.mma.mxf4";
  StringRef name = op->getName().getStringRef();
  if (auto call = dyn_cast<LLVM::CallOp>(op))
    name = call.getCallee().value_or("");
  if (isa<NVVM::FenceProxyAcquireOp, NVVM::FenceProxyReleaseOp>(op) ||
      name == "nvgpu.tma.fence.descriptor")
    return kMapFence;
  if (name.starts_with("nvgpu.warpgroup"))
    return "wgmma";
  return name.starts_with("nvvm.") || name.starts_with("llvm.nvvm.") ? name
                                                                     : "";
}

/// `fullest` has every feature of the chip. What even that lacks is left for
/// the checks of instructions to refuse.
static Need findNeed(const Kernel &kernel, const Target &fullest) {
  Need need = {Suffix::None, kernel.getOp()->getLoc(), ""};
  for (Operation *op : kernel.collect()) {
    StringRef text = getInstructionText(op);
    const auto *row = llvm::find_if(kInstructions, [&](const Instruction &own) {
      return text.contains(own.name);
    });
    if (row != std::end(kInstructions) && row->suffix > need.suffix &&
        fullest.has(row->feature))
      need = {row->suffix, op->getLoc(), stringify(row->feature)};
  }
  uint64_t bytes = kernel.getWorkgroupBytes();
  if (need.suffix != Suffix::Chip && bytes > kMostDeclaredBytes &&
      bytes <= fullest.getWorkgroupMemoryLimit())
    need = {Suffix::Chip, kernel.getOp()->getLoc(),
            "declaring over 48 KiB of workgroup memory"};
  return need;
}

void lane::raiseSuffix(Operation *root, const Kernel &kernel) {
  std::optional<Target> fullest = kernel.getTarget().withSuffix(Suffix::Chip);
  if (!fullest)
    return;
  for (Operation *op : kernel.collect())
    if (getInstructionText(op).contains(kMapFence) &&
        root->isAncestor(kernel.getOp()->getParentOp()))
      prepareTarget(op, "+ptx83");
  Need need = findNeed(kernel, *fullest);
  Target needed = fullest->withSuffix(need.suffix).value_or(*fullest);
  auto warnIfShort = [&](const Target &named) {
    bool isShort = named.getSuffix() < need.suffix;
    if (isShort)
      emitWarning(need.location)
          << need.reason << " needs " << needed.getSpelling()
          << ", so this code is for that target in place of "
          << named.getSpelling() << ", and runs on no "
          << (needed.getSuffix() == Suffix::Chip ? "later chip"
                                                 : "chip of a later family")
          << "; name " << needed.getSpelling() << " to accept this";
    return isShort;
  };

  auto module = kernel.getOp()->getParentOfType<gpu::GPUModuleOp>();
  if (!module || !root->isAncestor(module) || !module.getTargetsAttr()) {
    warnIfShort(kernel.getTarget());
    return;
  }
  SmallVector<Attribute> targets(module.getTargetsAttr().getValue());
  for (Attribute &attached : targets)
    if (std::optional<Target> named = getAttachedChip(attached);
        named && warnIfShort(*named))
      attached = getUpstreamTarget(root->getContext(), needed, attached);
  module.setTargetsAttr(ArrayAttr::get(root->getContext(), targets));
}

LogicalResult lane::checkDeclaredMemory(Operation *module, const Target &target,
                                        bool onlyWarns) {
  if (target.getVendor() != Vendor::NVIDIA ||
      target.getSuffix() == Suffix::Chip)
    return success();
  bool anyFailed = false;
  module->walk([&](FunctionOpInterface function) {
    Kernel kernel(function, target);
    if (function.isExternal() || !kernel.isEntry() ||
        kernel.getWorkgroupBytes() <= kMostDeclaredBytes)
      return;
    (onlyWarns ? emitWarning(function.getLoc()) : emitError(function.getLoc()))
        << "this kernel declares " << kernel.getWorkgroupBytes()
        << " bytes of workgroup memory, but " << target.getName()
        << " lets it declare " << kMostDeclaredBytes
        << "; take the rest from gpu.dynamic_shared_memory";
    anyFailed = !onlyWarns;
  });
  return failure(anyFailed);
}
