//===- UpstreamTarget.cpp - Targets as upstream attributes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/UpstreamTarget.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::lane;

/// The features of `target`, after those of `attached` on other subjects.
static std::string mergeFeatures(StringRef attached, const Target &target) {
  SmallVector<StringRef> features;
  std::string own = target.getLLVMFeatures();
  attached.split(features, ',', -1, /*KeepEmpty=*/false);
  llvm::erase_if(features,
                 [](StringRef name) { return name.contains("wavefrontsize"); });
  for (StringRef feature : llvm::split(own, ','))
    if (!feature.empty() && !llvm::is_contained(features, feature))
      features.push_back(feature);
  return llvm::join(features, ",");
}

Attribute lane::getUpstreamTarget(MLIRContext *context, const Target &target,
                                  Attribute attached) {
  constexpr int kOptLevel = 3;
  if (target.getVendor() == Vendor::Generic)
    return {};
  if (auto old = dyn_cast_if_present<NVVM::NVVMTargetAttr>(attached)) {
    if (old.getChip() == target.getLLVMProcessor())
      return old;
    return NVVM::NVVMTargetAttr::get(
        context, old.getO(), old.getTriple(), target.getLLVMProcessor(),
        mergeFeatures(old.getFeatures(), target), old.getFlags(), old.getLink(),
        old.getVerifyTarget());
  }
  if (target.getVendor() == Vendor::NVIDIA)
    return NVVM::NVVMTargetAttr::get(context, kOptLevel, "nvptx64-nvidia-cuda",
                                     target.getLLVMProcessor(),
                                     mergeFeatures("+ptx78", target));
  auto old = dyn_cast_if_present<ROCDL::ROCDLTargetAttr>(attached);
  if (!old)
    old = ROCDL::ROCDLTargetAttr::get(context, kOptLevel);
  NamedAttrList flags(old.getFlags());
  if (target.getWaveSize() == 32)
    flags.set("no_wave64", UnitAttr::get(context));
  return ROCDL::ROCDLTargetAttr::get(
      context, old.getO(), old.getTriple(), target.getLLVMProcessor(),
      mergeFeatures(old.getFeatures(), target), old.getAbi(),
      flags.empty() ? nullptr : flags.getDictionary(context), old.getLink());
}

std::optional<Target> lane::getAttachedChip(Attribute attached) {
  auto amd = dyn_cast_if_present<ROCDL::ROCDLTargetAttr>(attached);
  auto nvidia = dyn_cast_if_present<NVVM::NVVMTargetAttr>(attached);
  if (!amd && !nvidia)
    return std::nullopt;
  return llvm::expectedToOptional(
      Target::parse(amd ? amd.getChip() : nvidia.getChip()));
}

void lane::warnOfIgnoredSettings(Attribute attached, Location location) {
  auto check = [&](auto target) {
    // Upstream's default is 2, which says nothing of what the user wants.
    if (target.getO() < 2)
      emitWarning(location) << "O = " << target.getO()
                            << " is ignored, as kernels are always optimised";
    for (NamedAttribute flag : NamedAttrList(target.getFlags()))
      if (!flag.getName().getValue().ends_with("wave64"))
        emitWarning(location)
            << "the target's flag '" << flag.getName().getValue()
            << "' is ignored; use fastmath on the ops, or lane-lower and "
               "upstream's gpu-module-to-binary";
  };
  if (auto amd = dyn_cast_if_present<ROCDL::ROCDLTargetAttr>(attached))
    check(amd);
  if (auto nvidia = dyn_cast_if_present<NVVM::NVVMTargetAttr>(attached))
    check(nvidia);
}

void lane::attachTarget(Operation *root, Operation *op, const Target &target) {
  auto module = op->getParentOfType<gpu::GPUModuleOp>();
  if (!module || !root->isAncestor(module) ||
      target.getVendor() == Vendor::Generic)
    return;
  SmallVector<Attribute> targets;
  if (module.getTargetsAttr())
    llvm::append_range(targets, module.getTargetsAttr());
  if (targets.empty())
    targets.emplace_back();
  for (Attribute &attached : targets)
    if (!attached || isa<ROCDL::ROCDLTargetAttr>(attached))
      attached = getUpstreamTarget(op->getContext(), target, attached);
  module.setTargetsAttr(ArrayAttr::get(op->getContext(), targets));
}
