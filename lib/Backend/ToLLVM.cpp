//===- ToLLVM.cpp - From lowered kernels and host code to LLVM IR ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/ToLLVM.h"

#include "Backend/DeviceChecks.h"
#include "Backend/LineTables.h"
#include "Backend/SimulatorChecks.h"
#include "Conversion/Approximations.h"
#include "Math/MathExpansion.h"
#include "Math/SmallFloats.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;

/// The chip whose stock conversion stands for `generic` in wave 64.
constexpr StringLiteral kPlainAmdChip = "gfx900";

void lane::registerTranslationDialects(DialectRegistry &registry) {
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  gpu::registerOffloadingLLVMTranslationInterfaceExternalModels(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
  for (const std::unique_ptr<Pass> &pass :
       {createLowerAffinePass(), createSCFToControlFlowPass(),
        createConvertNVGPUToNVVMPass(), createConvertGpuOpsToNVVMOps(),
        createConvertGpuOpsToROCDLOps()})
    pass->getDependentDialects(registry);
}

/// The conversion refuses a name like `gfx10-3-generic`, so the first chip of
/// that family stands in.
static std::string getChipset(const Target &target) {
  auto [major, rest] = target.getName().split('-');
  if (rest.empty())
    return major.str();
  if (target.has(Feature::MfmaCdna3))
    return "gfx942";
  return (major + Twine(llvm::isDigit(rest.front()) ? rest.front() : '0') + "0")
      .str();
}

/// Stock MLIR has no lowering of an assertion for AMD.
static LogicalResult lowerAssertToTrap(cf::AssertOp op,
                                       PatternRewriter &rewriter) {
  auto branch = scf::IfOp::create(rewriter, op.getLoc(), op.getArg(),
                                  /*withElseRegion=*/true);
  rewriter.setInsertionPointToStart(branch.elseBlock());
  LLVM::Trap::create(rewriter, op.getLoc());
  rewriter.eraseOp(op);
  return success();
}

/// Breaks ops down into those that have a direct conversion to LLVM.
static LogicalResult decompose(Operation *root, RewritePatternSet patterns) {
  populateSmallFloatPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateExpandF8E8M0Patterns(patterns);
  memref::populateExpandStridedMetadataPatterns(patterns);
  populateVectorToSCFConversionPatterns(
      patterns, VectorTransferToSCFOptions().enableFullUnroll());
  vector::populateVectorTransferLoweringPatterns(patterns,
                                                 /*maxTransferRank=*/1);
  vector::populateVectorBitCastLoweringPatterns(patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorContractLoweringPatterns(
      patterns, vector::VectorContractLowering::Dot);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  vector::populateVectorToElementsUnrollPatterns(patterns);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorMaskMaterializationPatterns(
      patterns, /*force32BitVectorIndices=*/false);
  vector::populateVectorMultiReductionLoweringPatterns(
      patterns, vector::VectorMultiReductionLowering::InnerReduction);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
  vector::populateVectorTransposeLoweringPatterns(
      patterns, vector::VectorTransposeLowering::EltWise);
  // Merging blocks would change which lanes run an op together.
  return applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Normal));
}

static LogicalResult convert(ModuleOp module, bool withLocations,
                             function_ref<void(PassManager &)> addConversion) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
  addConversion(passes);
  passes.addPass(createReconcileUnrealizedCastsPass());
  if (failed(passes.run(module)))
    return failure();
  if (withLocations)
    addLineTables(module, /*isPtx=*/false);
  return success();
}

/// Runs `pass`, if `root` holds an op for which `isInput` holds.
static LogicalResult runIfNeeded(ModuleOp root, std::unique_ptr<Pass> pass,
                                 function_ref<bool(Operation *)> isInput) {
  auto stop = [&](Operation *op) { return WalkResult(failure(isInput(op))); };
  if (!root.walk(stop).wasInterrupted())
    return success();
  PassManager passes(root.getContext());
  passes.enableVerifier(false);
  passes.addPass(std::move(pass));
  return passes.run(root);
}

static bool isNvgpuOp(Operation *op) {
  return op->getName().getDialectNamespace() == "nvgpu";
}

/// Whether `op` is an NVVM op that stands for inline assembly.
static bool isPtxOp(Operation *op) {
  auto ptx = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
  return ptx && !ptx.hasIntrinsic();
}

/// Names an op that no conversion took. Translation would blame a cast near it.
static LogicalResult checkConverted(Operation *module) {
  WalkResult result =
      module->walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
        if (isa<UnrealizedConversionCastOp, ModuleOp>(op) ||
            isa_and_present<LLVMTranslationDialectInterface>(op->getDialect()))
          return success();
        return op->emitOpError("has no lowering to LLVM here; first lower it "
                               "to arith, math, memref, scf or vector ops");
      });
  return failure(result.wasInterrupted());
}

/// Each load and store gets its alignment here. By LLVM's default layout, an
/// `i64` would have only 4 bytes of it, and be accessed in halves.
static std::unique_ptr<llvm::Module> translate(Operation *module,
                                               llvm::LLVMContext &context) {
  if (failed(checkConverted(module)))
    return nullptr;
  StringRef name = LLVM::LLVMDialect::getDataLayoutAttrName();
  if (!module->hasAttr(name))
    module->setAttr(name,
                    StringAttr::get(module->getContext(), "e-i64:64-i128:128"));
  return translateModuleToLLVMIR(module, context, "lanewise");
}

std::unique_ptr<llvm::Module> lane::translateDevice(ModuleOp container,
                                                    const Target &target,
                                                    bool forSimulator,
                                                    llvm::LLVMContext &context,
                                                    bool withLineTables) {
  auto module = cast<gpu::GPUModuleOp>(container.getBody()->front());
  bool isGeneric = target.getVendor() == Vendor::Generic;
  bool isAmd = isGeneric ? target.getWaveSize() == 64
                         : target.getVendor() == Vendor::AMD;
  if (forSimulator)
    insertIndexChecks(module);
  RewritePatternSet patterns(container.getContext());
  populateMathExpansionPatterns(patterns);
  populateApproximationPatterns(patterns, target);
  if (isAmd)
    patterns.add(lowerAssertToTrap);

  auto addConversion = [&](PassManager &passes) {
    if (!isAmd)
      return passes.addNestedPass<gpu::GPUModuleOp>(
          createConvertGpuOpsToNVVMOps());
    ConvertGpuOpsToROCDLOpsOptions options;
    options.chipset = isGeneric ? kPlainAmdChip.str() : getChipset(target);
    options.runtime =
        forSimulator ? gpu::amd::Runtime::OpenCL : gpu::amd::Runtime::HIP;
    passes.addNestedPass<gpu::GPUModuleOp>(
        createConvertGpuOpsToROCDLOps(options));
  };
  if (failed(decompose(module, std::move(patterns))) ||
      failed(
          runIfNeeded(container, createConvertNVGPUToNVVMPass(), isNvgpuOp)) ||
      failed(convert(container, forSimulator, addConversion)))
    return nullptr;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (function.isPrivate() && !function.isExternal() &&
        !function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()))
      function.setLinkage(LLVM::Linkage::Internal);
  // The simulator has its own checks, which share nothing with these.
  if (!forSimulator && !isGeneric && failed(checkDeviceCode(module, target)))
    return nullptr;
  if (failed(runIfNeeded(container, createConvertNVVMToLLVMPass(), isPtxOp)))
    return nullptr;
  if (withLineTables)
    addLineTables(container, /*isPtx=*/!isAmd);
  return translate(module, context);
}

/// Upstream converts these ops only in their asynchronous form.
static void makeAsynchronous(gpu::AsyncOpInterface op) {
  auto alloc = dyn_cast<gpu::AllocOp>(*op);
  if (op.getAsyncToken() || (alloc && alloc.getHostShared()) ||
      !isa<gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp, gpu::MemsetOp>(op))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type token = b.getType<gpu::AsyncTokenType>();
  op.addAsyncDependency(
      gpu::WaitOp::create(b, token, ValueRange()).getAsyncToken());
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(token);
  Operation *copy = b.OpBuilder::create(
      op.getLoc(), op->getName().getIdentifier(), op->getOperands(), types,
      op->getAttrDictionary().getValue());
  gpu::WaitOp::create(b, Type(), copy->getResults().back());
  op->replaceAllUsesWith(copy->getResults().drop_back());
  op.erase();
}

std::unique_ptr<llvm::Module> lane::translateHost(ModuleOp module,
                                                  bool forSimulator,
                                                  llvm::LLVMContext &context) {
  // To the host, all memory is alike.
  AttrTypeReplacer replacer;
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::Builder(type).setMemorySpace({});
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk(makeAsynchronous);
  PassManager toLoops(module.getContext());
  toLoops.addPass(createConvertLinalgToLoopsPass());
  if (failed(toLoops.run(module)))
    return nullptr;
  if (forSimulator)
    insertIndexChecks(module);
  if (failed(decompose(module, RewritePatternSet(module.getContext()))) ||
      failed(convert(module, forSimulator, [](PassManager &passes) {
        passes.addPass(createConvertMathToLibmPass());
        passes.addPass(createGpuToLLVMConversionPass());
      })))
    return nullptr;
  return translate(module, context);
}
