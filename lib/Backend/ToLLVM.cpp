//===- ToLLVM.cpp - From lowered kernels and host code to LLVM IR ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/ToLLVM.h"

#include "Backend/DeviceChecks.h"
#include "Backend/DeviceLibraries.h"
#include "Backend/HostChecks.h"
#include "Backend/LineTables.h"
#include "Collectives/Sites.h"
#include "Conversion/LLVMCalls.h"
#include "Instrumentation/SimulatorChecks.h"
#include "Simulator/Markers.h"
#include "Stock/Decompose.h"
#include "Stock/Refusals.h"
#include "Support/Remarks.h"
#include "Support/RuntimeCall.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/AMDGPU/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"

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

/// Replaces each `cf.assert` by a branch, in which `fail` builds what happens.
static void expandAssertions(
    Operation *root,
    function_ref<void(ImplicitLocOpBuilder &, cf::AssertOp)> fail) {
  root->walk([&](cf::AssertOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    auto branch = scf::IfOp::create(b, op.getArg(), /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.elseBlock());
    fail(b, op);
    op.erase();
  });
}

/// Stock MLIR has no lowering of an assertion for AMD.
static void trapOnAssertions(gpu::GPUModuleOp module, const Target &target) {
  bool canPrint = mayLinkLibraries(module, target), isSaid = canPrint;
  expandAssertions(module, [&](ImplicitLocOpBuilder &b, cf::AssertOp op) {
    if (canPrint)
      vector::PrintOp::create(
          b, ("assertion failed: " + op.getMsg() + "\n").str());
    if (!std::exchange(isSaid, true))
      emitNotice(op.getLoc(), Stage::Compile, "SilentAssertion")
          << "a failed assertion will stop the kernel, but printing its "
             "message takes ROCm's device libraries; install them and set "
             "ROCM_PATH";
    LLVM::Trap::create(b);
  });
}

/// Upstream's lowering would abort, and leave the caller no say.
static void reportAssertions(ModuleOp host) {
  SymbolTable symbols(host);
  unsigned count = 0;
  expandAssertions(host, [&](ImplicitLocOpBuilder &b, cf::AssertOp op) {
    std::string message = "assertion failed: " + op.getMsg().str();
    if (auto file = op.getLoc()->findInstanceOf<FileLineColLoc>())
      message = llvm::formatv("{0}:{1}:{2}: {3}", file.getFilename().getValue(),
                              file.getLine(), file.getColumn(), message);
    message += '\0';
    OpBuilder detached(b.getContext());
    auto text = LLVM::GlobalOp::create(
        detached, b.getLoc(),
        LLVM::LLVMArrayType::get(b.getI8Type(), message.size()),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "assertion_" + std::to_string(count++), b.getStringAttr(message));
    symbols.insert(text);
    callRuntime(b, kAssertionFunction,
                Value(LLVM::AddressOfOp::create(b, text)));
  });
}

/// Leaves only ops that upstream converts to LLVM. `module` holds just one
/// `gpu.module`, or is host code and has no `target`.
static LogicalResult simplify(ModuleOp module, const Target *target,
                              bool forSimulator) {
  Operation *root = target ? &module.getBody()->front() : module.getOperation();
  if (failed(expandStructuredOps(module, /*isHost=*/!target)))
    return failure();
  if (forSimulator) {
    insertIndexChecks(root);
    expandAssertions(root, [](ImplicitLocOpBuilder &b, cf::AssertOp op) {
      callAssembly(b, sim::kAssertionMarker + op.getMsg(), "");
    });
  } else if (!target) {
    if (failed(insertHostChecks(module)))
      return failure();
    reportAssertions(module);
  }
  return decompose(root, target);
}

/// Each op that becomes branches splits its block, which moves all the ops
/// after it. Upstream's pass starts at the first, and so takes quadratic time.
static void lowerBranchesBackwards(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
      ops.push_back(op);
    else if (op != root && !isa<FunctionOpInterface>(op))
      return WalkResult::skip();
    return WalkResult::advance();
  });
  PatternRewriter rewriter(root->getContext());
  for (Operation *op : ops) {
    rewriter.setInsertionPoint(op);
    (void)applicator.matchAndRewrite(op, rewriter);
  }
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

/// Upstream's pass leaves the type of a tensor map in the signature of a
/// kernel.
static LogicalResult convertNvgpu(ModuleOp module) {
  auto isMap = llvm::IsaPred<nvgpu::TensorMapDescriptorType>;
  if (failed(
          runIfNeeded(module, createConvertNVGPUToNVVMPass, [](Operation *op) {
            return isa_and_present<nvgpu::NVGPUDialect>(op->getDialect());
          })))
    return failure();
  if (!holds(module, [&](Operation *op) {
        return llvm::any_of(op->getOperandTypes(), isMap);
      }))
    return success();
  AttrTypeReplacer replacer;
  replacer.addReplacement([](nvgpu::TensorMapDescriptorType type) -> Type {
    return LLVM::LLVMPointerType::get(type.getContext());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return success();
}

/// NVIDIA's back end drops `llvm.prefetch`, and takes its own intrinsic only
/// from sm90 on. A hint that is not for data in global memory has no
/// instruction.
static void convertPrefetch(LLVM::Prefetch op, const Target &target) {
  constexpr StringLiteral kBySpace[] = {"prefetch.L2 [$0];",
                                        "prefetch.global.L2 [$0];"};
  unsigned space = op.getAddr().getType().getAddressSpace();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (target.getVendor() == Vendor::NVIDIA && op.getCache() == 1 &&
      space < std::size(kBySpace))
    callAssembly(b, kBySpace[space], "l", op.getAddr());
  op.erase();
}

/// Whether `op` is an NVVM op that stands for inline assembly.
static bool isPtxOp(Operation *op) {
  auto ptx = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
  return ptx && !ptx.hasIntrinsic();
}

static bool isBufferAtomic(Operation *op) {
  return op->getName().getStringRef().starts_with("amdgpu.raw_buffer_atomic");
}

/// Blames the op that made invalid LLVM IR, or failing that its function.
static void reportInvalid(Operation *module, const llvm::Module &code) {
  std::optional<Location> place;
  {
    ScopedDiagnosticHandler quiet(module->getContext(), [&](Diagnostic &found) {
      place = place.value_or(found.getLocation());
    });
    (void)verify(module);
  }
  for (const llvm::Function &function : code)
    if (!place && !function.isDeclaration() && llvm::verifyFunction(function))
      if (Operation *source =
              SymbolTable::lookupSymbolIn(module, function.getName()))
        place = source->getLoc();
  emitError(
      place.value_or(module->getLoc()),
      "LLVM has no instruction for what is written here; check the types "
      "of raw llvm, nvvm and rocdl ops, and write other ops on scalars of "
      "the usual widths");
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
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
      module, context, "lanewise", /*disableVerification=*/true);
  if (code && llvm::verifyModule(*code))
    return reportInvalid(module, *code), nullptr;
  return code;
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
  if (failed(checkStockOps(module, &target)))
    return nullptr;
  markLibraryUsers(module);
  numberSites(module);
  if (isAmd && !forSimulator)
    trapOnAssertions(module, target);
  // The buffer atomics that a chip lacks become loops of `cf` blocks.
  bool hasBufferAtomics = holds(module, isBufferAtomic);

  auto addConversion = [&](PassManager &passes) {
    if (!isAmd)
      return passes.addNestedPass<gpu::GPUModuleOp>(
          createConvertGpuOpsToNVVMOps());
    ConvertGpuOpsToROCDLOpsOptions options;
    options.chipset = isGeneric ? kPlainAmdChip.str() : getChipset(target);
    options.runtime =
        forSimulator ? gpu::amd::Runtime::OpenCL : gpu::amd::Runtime::HIP;
    // Upstream sees no need on gfx900, which like gfx1030 cannot add floats.
    if (hasBufferAtomics && target.has(Feature::DppWave) &&
        !target.has(Feature::Mfma))
      passes.addPass(amdgpu::createAmdgpuEmulateAtomicsPass({"gfx1030"}));
    if (hasBufferAtomics)
      passes.addPass(amdgpu::createAmdgpuEmulateAtomicsPass({options.chipset}));
    passes.addNestedPass<gpu::GPUModuleOp>(
        createConvertGpuOpsToROCDLOps(options));
  };
  if (failed(simplify(container, &target, forSimulator)) ||
      failed(convertNvgpu(container)) ||
      failed(convert(container, forSimulator, addConversion)))
    return nullptr;
  repairConverted(module, isAmd);
  module.walk([&](LLVM::Prefetch op) { convertPrefetch(op, target); });
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (function.isPrivate() && !function.isExternal() &&
        !function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()))
      function.setLinkage(LLVM::Linkage::Internal);
  // The simulator has its own checks, which share nothing with these.
  if (!forSimulator && !isGeneric &&
      (failed(checkDeviceCode(module, target)) ||
       failed(checkExternalCalls(module, target))))
    return nullptr;
  if (failed(runIfNeeded(container, createConvertNVVMToLLVMPass, isPtxOp)))
    return nullptr;
  if (withLineTables)
    addLineTables(container, /*isPtx=*/!isAmd);
  return translate(module, context);
}

std::unique_ptr<llvm::Module> lane::translateHost(ModuleOp module,
                                                  bool forSimulator,
                                                  llvm::LLVMContext &context) {
  if (failed(checkStockOps(module, /*target=*/nullptr)))
    return nullptr;
  // To the host, all memory is alike.
  AttrTypeReplacer replacer;
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::Builder(type).setMemorySpace({});
  });
  replacer.addReplacement([](UnrankedMemRefType type) -> Type {
    return UnrankedMemRefType::get(type.getElementType(), {});
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  if (failed(simplify(module, /*target=*/nullptr, forSimulator)) ||
      failed(convertNvgpu(module)))
    return nullptr;
  lowerBranchesBackwards(module);
  if (failed(convert(module, forSimulator, [](PassManager &passes) {
        passes.addPass(createGpuToLLVMConversionPass());
      })))
    return nullptr;
  repairConverted(module, /*isAmd=*/false);
  // Each launch searches the module for its binary, from the start.
  Block *body = module.getBody();
  auto binaries = llvm::to_vector(body->getOps<gpu::BinaryOp>());
  for (gpu::BinaryOp binary : llvm::reverse(binaries))
    binary->moveBefore(body, body->begin());
  return translate(module, context);
}
