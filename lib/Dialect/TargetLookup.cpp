//===- TargetLookup.cpp - Finds the target of an op -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/TargetLookup.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
/// What one source says. Either field may be left open.
struct Claim {
  std::string origin;
  TargetRequest request;
};
} // namespace

/// The wave size that an attached target states. Its `wave64` default says
/// nothing, as it holds for chips that have no such wave.
static unsigned getStatedWaveSize(ROCDL::ROCDLTargetAttr target) {
  if (target.getFeatures().contains("+wavefrontsize64"))
    return 64;
  if (target.getFeatures().contains("+wavefrontsize32") ||
      target.hasFlag("no_wave64"))
    return 32;
  return target.hasFlag("wave64") ? 64 : 0;
}

static SmallVector<Claim> collectClaims(Operation *op,
                                        const TargetRequest &request) {
  SmallVector<Claim> claims;
  bool foundAttribute = false;
  for (; op; op = op->getParentOp()) {
    auto attr = op->getAttrOfType<TargetAttr>(LaneDialect::kTargetAttrName);
    if (attr && !std::exchange(foundAttribute, true))
      claims.push_back(
          {"'lane.target'", {attr.getChip().str(), attr.getWave()}});
    auto module = dyn_cast<gpu::GPUModuleOp>(op);
    if (!module || !module.getTargetsAttr())
      continue;
    for (Attribute target : module.getTargetsAttr()) {
      if (auto nvvm = dyn_cast<NVVM::NVVMTargetAttr>(target))
        claims.push_back({"the attached #nvvm.target", {nvvm.getChip().str()}});
      if (auto rocdl = dyn_cast<ROCDL::ROCDLTargetAttr>(target))
        claims.push_back({"the attached #rocdl.target",
                          {rocdl.getChip().str(), getStatedWaveSize(rocdl)}});
    }
  }
  claims.push_back({"the target option", request});
  return claims;
}

llvm::Expected<std::optional<Target>>
mlir::lane::lookupTarget(Operation *op, const TargetRequest &request) {
  SmallVector<Claim> claims = collectClaims(op, request);
  const Claim *chip = nullptr, *wave = nullptr;
  std::string name;
  for (const Claim &claim : claims) {
    if (unsigned size = claim.request.waveSize) {
      if (wave && wave->request.waveSize != size)
        return llvm::createStringError(llvm::formatv(
            "wave sizes disagree: {0} says {1}, but {2} says {3}", wave->origin,
            wave->request.waveSize, claim.origin, size));
      wave = &claim;
    }
    if (claim.request.chip.empty())
      continue;
    llvm::Expected<Target> target = Target::parse(claim.request.chip);
    if (!target)
      return target.takeError();
    if (chip && name != target->getName())
      return llvm::createStringError(llvm::formatv(
          "targets disagree: {0} says '{1}', but {2} says '{3}'", chip->origin,
          chip->request.chip, claim.origin, claim.request.chip));
    name = target->getName();
    // The longest spelling carries the flags, such as `:xnack-`, or a suffix.
    auto rank = [](StringRef own) {
      return std::pair(own.size(), own.ends_with_insensitive("a"));
    };
    if (!chip || rank(claim.request.chip) > rank(chip->request.chip))
      chip = &claim;
  }
  if (!chip)
    return std::nullopt;
  return Target::parse(chip->request.chip, wave ? wave->request.waveSize : 0);
}
