//===- Lower.cpp - Lowers all the kernels in an op ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Lower.h"

#include "Conversion/Printers.h"
#include "Tiles/LowerTiles.h"
#include "Transforms/LowerKernel.h"
#include "Transforms/Stages.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::lane {
#define GEN_PASS_DEF_LANELOWERPASS
#include "lanewise/Pipelines/Passes.h.inc"
} // namespace mlir::lane

using namespace mlir;
using namespace mlir::lane;

LogicalResult Explainer::report(Location location) const {
  if (remarks)
    for (const Trace &trace : traces)
      emitRemark(trace.location) << trace.str();
  if (svgPath.empty())
    return success();
  llvm::Error error = llvm::writeToOutput(svgPath, [&](raw_ostream &os) {
    drawSvg(traces, os);
    return llvm::Error::success();
  });
  if (error)
    return emitError(location) << "cannot write " << toString(std::move(error));
  return success();
}

void UnknownChips::warn(Location location, const Target &target) {
  if (!target.isKnown() && seen.insert(target.getName()).second)
    emitWarning(location) << "unknown chip " << target.str()
                          << "; using only what "
                          << (target.getVendor() == Vendor::AMD
                                  ? "every AMD chip"
                                  : "sm80")
                          << " has";
}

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
  if (target.getVendor() == Vendor::NVIDIA)
    return attached
               ? attached
               : NVVM::NVVMTargetAttr::get(context, kOptLevel,
                                           "nvptx64-nvidia-cuda",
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

/// Records `target` on the `gpu.module` around `op`, for the rest of the
/// pipeline.
static void attachTarget(Operation *root, Operation *op, const Target &target) {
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

static bool needsTarget(Operation *op) {
  return isStockCrossLaneOp(op) ||
         isa<CrossLaneOpInterface, TileOpInterface, TargetIsOp, WorkgroupMemoryLimitOp,
             gpu::SubgroupSizeOp, gpu::SubgroupIdOp, gpu::NumSubgroupsOp>(op);
}

static const Printer &getPrinter(const Target &target) {
  if (target.getVendor() == Vendor::Generic)
    return getGPUPrinter();
  return target.getVendor() == Vendor::AMD ? getROCDLPrinter()
                                           : getNVVMPrinter();
}

static void eraseLaneAttributes(Operation *root) {
  root->walk([](Operation *op) {
    op->removeDiscardableAttr(LaneDialect::kTargetAttrName);
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement([](Attribute attr) -> std::optional<Attribute> {
    Attribute twin =
        isa<LaneDialect>(attr.getDialect()) ? toUpstream(attr) : nullptr;
    return twin ? std::optional(twin) : std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// The kernels in `root` that have a target. One that needs it must have one.
static FailureOr<SmallVector<Kernel, 0>>
findKernels(Operation *root, const TargetRequest &request) {
  SmallVector<Kernel, 0> kernels;
  WalkResult result =
      root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (needsTarget(op) && !op->getParentOfType<FunctionOpInterface>())
          return op->emitOpError("must be inside a function");
        if (op != root && !Kernel::isKernel(op))
          return success();
        llvm::Expected<std::optional<Target>> found = lookupTarget(op, request);
        if (!found)
          return emitError(op->getLoc(), toString(found.takeError()));
        if (!Kernel::isKernel(op) || op->getRegion(0).empty())
          return success();
        if (const std::optional<Target> &target = *found)
          kernels.emplace_back(op, *target);
        else if (llvm::any_of(Kernel::collectOps(op), needsTarget))
          return emitError(op->getLoc(),
                           "no target; give the option target=gfx942, or the "
                           "attribute lane.target = #lane.target<\"gfx942\">");
        return success();
      });
  if (result.wasInterrupted())
    return failure();
  return kernels;
}

LogicalResult lane::lowerLanes(Operation *root, const TargetRequest &request,
                               Explainer &explainer,
                               UnknownChips &unknownChips) {
  resolveLayoutQueries(root);
  // Each stage can erase kernels, so they are looked up afresh.
  auto forEachKernel = [&](function_ref<LogicalResult(const Kernel &)> stage) {
    std::optional<SmallVector<Kernel, 0>> kernels = findKernels(root, request);
    bool anyFailed = !kernels;
    for (const Kernel &kernel : kernels.value_or(SmallVector<Kernel, 0>()))
      anyFailed |= failed(stage(kernel));
    return failure(anyFailed);
  };

  std::optional<SmallVector<Kernel, 0>> kernels = findKernels(root, request);
  if (!kernels)
    return failure();
  // Inner kernels first, as a query can erase a branch that holds a launch.
  for (const Kernel &kernel : llvm::reverse(*kernels)) {
    unknownChips.warn(kernel.getOp()->getLoc(), kernel.getTarget());
    resolveTargetQueries(kernel);
  }

  DenseMap<Operation *, CallerUse> uses;
  (void)forEachKernel([&](const Kernel &kernel) {
    uses[kernel.getOp()] = findCallerUse(kernel);
    return success();
  });
  if (failed(inlineCallees(root, uses)) ||
      failed(forEachKernel([&](const Kernel &kernel) {
        attachTarget(root, kernel.getOp(), kernel.getTarget());
        if (llvm::none_of(kernel.collect(), needsTarget))
          return success();
        if (failed(lowerTiles(kernel, root, explainer.getTraces())))
          return failure();
        return lowerKernel(kernel, getPrinter(kernel.getTarget()), root,
                           explainer.getTraces());
      })))
    return failure();
  eraseLaneAttributes(root);
  return success();
}

void lane::registerLoweringDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, gpu::GPUDialect, LaneDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
                  nvgpu::NVGPUDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
}

namespace {
struct LowerPass : lane::impl::LaneLowerPassBase<LowerPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweringDialects(registry);
  }

  void runOnOperation() override {
    Explainer explainer(explain, explainSvg);
    UnknownChips unknownChips;
    if (failed(lowerLanes(getOperation(), {target, wave}, explainer,
                          unknownChips)) ||
        failed(explainer.report(getOperation()->getLoc())))
      return signalPassFailure();
    reserveDynamicMemory(getOperation(), getOperation());
  }
};
} // namespace
