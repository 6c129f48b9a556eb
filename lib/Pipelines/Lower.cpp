//===- Lower.cpp - Lowers all the kernels in an op ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Lower.h"

#include "Backend/Suffixes.h"
#include "Backend/UpstreamTarget.h"
#include "Collectives/LowerKernel.h"
#include "Collectives/Stages.h"
#include "Conversion/AtomicOps.h"
#include "Conversion/HostOps.h"
#include "Conversion/Printers.h"
#include "Conversion/PtxasFaults.h"
#include "Conversion/TileConversion.h"
#include "Launch/Files.h"
#include "Offload/Offload.h"
#include "Pipelines/Spelling.h"
#include "Stock/Decompose.h"
#include "Stock/Orderings.h"
#include "Stock/Streams.h"
#include "Support/Remarks.h"
#include "Tiles/Notes.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::lane;

LogicalResult Lowering::report(Location location) const {
  std::vector<Trace> traces;
  for (const Work &work : works)
    llvm::append_range(traces, work.traces);
  for (const Trace &trace : traces)
    emitExplanation(trace.location, Stage::Lower, "Instructions",
                    options.explain)
        << trace.str();
  if (svgPath.empty())
    return success();
  if (auto source = location->findInstanceOf<FileLineColLoc>();
      source && launch::isSameFile(svgPath, source.getFilename().str()))
    return emitError(location) << "the picture would replace the source '"
                               << svgPath << "'; name another file";
  llvm::Error error = llvm::writeToOutput(svgPath, [&](raw_ostream &os) {
    drawSvg(traces, os);
    return llvm::Error::success();
  });
  if (error)
    return emitError(location) << "cannot write " << toString(std::move(error));
  return success();
}

void Lowering::warnIfUnknown(const Kernel &kernel) {
  const Target &target = kernel.getTarget();
  if (!target.isKnown() && unknownChips.insert(target.getName()).second)
    emitWarning(kernel.getOp()->getLoc())
        << "unknown chip " << target.str() << "; using only what "
        << (target.getVendor() == Vendor::AMD ? "every AMD chip" : "sm80")
        << " has";
}

bool lane::needsTarget(Operation *op) {
  return isStockCrossLaneOp(op) || isAtomicOp(op) ||
         isa<CrossLaneOpInterface, TileOpInterface, TargetIsOp, PeerGatherOp,
             WorkgroupMemoryLimitOp, gpu::SubgroupSizeOp, gpu::SubgroupIdOp,
             gpu::NumSubgroupsOp>(op);
}

static const Printer &getPrinter(const Target &target) {
  if (target.getVendor() == Vendor::Generic)
    return getGPUPrinter();
  return target.getVendor() == Vendor::AMD ? getROCDLPrinter()
                                           : getNVVMPrinter();
}

/// Waits for the kernel before this one, after any early loads that `block`
/// starts with.
static void awaitEarlierKernel(Block &block) {
  auto isEarly = [](Operation *op) { return op->hasAttr(kEarlyAttrName); };
  Operation *first = &block.front();
  for (Operation &op : block) {
    if (auto branch = dyn_cast<scf::IfOp>(op);
        branch && branch.elseBlock() && holds(branch, isEarly)) {
      for (Region *side : branch.getRegions())
        awaitEarlierKernel(side->front());
      return;
    }
    if (isEarly(&op))
      first = op.getNextNode();
    else if (!isMemoryEffectFree(&op))
      break;
  }
  OpBuilder b(first);
  tile::SyncOp::create(b, block.getParentOp()->getLoc(),
                       tile::Sync::EarlierKernel);
}

LogicalResult lane::legalizeOffloadedCode(Operation *root) {
  SymbolTableCollection symbols;
  auto isInternalLaunch = [&](Operation *op) {
    auto launch = dyn_cast<gpu::LaunchFuncOp>(op);
    Operation *kernel =
        launch ? symbols.lookupNearestSymbolFrom(op, launch.getKernel())
               : nullptr;
    return kernel && kernel->hasAttr(kInternalAttrName);
  };
  auto isOffloaded = [&](FunctionOpInterface function) {
    return holds(function, isInternalLaunch) ||
           llvm::any_of(llvm::seq(function.getNumArguments()),
                        [&](unsigned number) {
                          return function.getArgAttr(number, kTensorAttrName) ||
                                 function.getArgAttr(number, kResultAttrName) ||
                                 function.getArgAttr(number, kDonateAttrName);
                        });
  };
  WalkResult result = root->walk([&](ModuleOp module) {
    for (auto function : module.getOps<FunctionOpInterface>())
      if (isOffloaded(function) && failed(legalizeStreamOps(function)))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static void eraseLaneAttributes(Operation *root) {
  root->walk([](Operation *op) {
    op->removeDiscardableAttr(LaneDialect::kTargetAttrName);
    op->removeDiscardableAttr(kInternalAttrName);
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

FailureOr<SmallVector<Kernel, 0>>
Lowering::findKernels(Operation *root, Operation *scope) const {
  WorkgroupAllocator allocator;
  if (options.allocateWorkgroupMemory)
    allocator = options.allocateWorkgroupMemory;
  SmallVector<Kernel, 0> kernels;
  WalkResult result =
      root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (needsTarget(op) && !op->getParentOfType<FunctionOpInterface>())
          return op->emitOpError("must be inside a function");
        if (op != root && !Kernel::isKernel(op))
          return success();
        llvm::Expected<std::optional<Target>> found =
            lookupTarget(op, options.target);
        if (!found)
          return emitError(op->getLoc(), toString(found.takeError()));
        if (!Kernel::isKernel(op) || op->getRegion(0).empty())
          return success();
        if (const std::optional<Target> &target = *found)
          kernels.emplace_back(op, *target, scope, allocator);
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

LogicalResult Lowering::inlineAndAnswer(Operation *root, Operation *scope) {
  resolveLayoutQueries(root);
  expandCompressions(root);
  std::optional<SmallVector<Kernel, 0>> kernels = findKernels(root, scope);
  if (!kernels)
    return failure();
  // Inner kernels first, as a query can erase a branch that holds a launch.
  for (const Kernel &kernel : llvm::reverse(*kernels)) {
    warnIfUnknown(kernel);
    resolveTargetQueries(kernel);
  }

  kernels = findKernels(root, scope);
  DenseMap<Operation *, CallerUse> uses;
  for (const Kernel &kernel : kernels.value_or(SmallVector<Kernel, 0>()))
    uses[kernel.getOp()] = llvm::any_of(kernel.collect(), usesSubgroupMatrices)
                               ? CallerUse::Correctness
                               : findCallerUse(kernel);
  return inlineCallees(root, uses);
}

LogicalResult Lowering::runStep(Step step, Work &work, Operation *scope) {
  constexpr StringLiteral passes[] = {
      "lane-settle",      "lane-assign-layouts", "lane-split-roles",
      "lane-plan-memory", "lane-expand-tiles",   "lane-convert-tiles"};
  auto &[kernel, hasTiles, traces] = work;
  // Loaders change the size of the block.
  kernel.readBlockSize();
  Operation *op = kernel.getOp();
  bool isTraced = options.explain || !svgPath.empty() ||
                  selectsExplanations(op->getContext(), Stage::Lower);
  std::vector<Trace> *wanted = isTraced ? &traces : nullptr;

  // A kernel with tile ops counts its steps, so that each gets what it expects.
  unsigned done = notes::kSteps.get(op);
  if (done > unsigned(step))
    return success();
  if (hasTiles && done < unsigned(step))
    return emitError(op->getLoc())
           << "the tile ops of this kernel are not ready for this pass; run "
           << passes[std::min<size_t>(done, std::size(passes) - 1)] << " first";
  notes::kSteps.set(op, done + 1);

  switch (step) {
  case Step::Settle:
    if (failed(settleTiles(kernel)))
      return failure();
    if (onTilesSettled)
      onTilesSettled(kernel);
    return success();
  case Step::AssignLayouts:
    return assignLayouts(kernel, wanted);
  case Step::SplitRoles:
    return splitRoles(kernel, wanted);
  case Step::PlanMemory:
    return planMemory(kernel);
  case Step::ExpandTiles:
    return expandTiles(kernel);
  case Step::ConvertTiles:
    return convertTiles(kernel), success();
  case Step::LowerCollectives:
    notes::kSteps.take(op);
    distributeVectorOps(kernel, wanted);
    // The simulator knows none of the instructions that upstream would choose.
    if (failed(lowerSubgroupMatrices(kernel, /*mayLeave=*/!onTilesSettled)))
      return failure();
    if (!hasTiles && notes::kInternal.isOn(op))
      awaitEarlierKernel(kernel.getBody().front());
    op->walk(
        [](Operation *inner) { inner->removeDiscardableAttr(kEarlyAttrName); });
    if (failed(expandPeerGathers(kernel)))
      return failure();
    convertTiles(kernel);
    if ((hasTiles || llvm::any_of(kernel.collect(), needsTarget)) &&
        failed(lowerKernel(kernel, getPrinter(kernel.getTarget()), wanted)))
      return failure();
    convertAtomicOps(kernel);
    if (failed(orderAtomics(kernel)))
      return failure();
    if (isForStock && op->hasAttr(kInternalAttrName) &&
        failed(decompose(op, &kernel.getTarget())))
      return failure();
    raiseSuffix(scope, kernel);
  }
  return success();
}

LogicalResult Lowering::begin(Step step, Operation *root, Operation *scope) {
  if (failed(checkSpelling(root)) ||
      (step == Step::Settle && failed(inlineAndAnswer(root, scope))))
    return failure();
  std::optional<SmallVector<Kernel, 0>> kernels = findKernels(root, scope);
  if (!kernels)
    return failure();
  firstOpen = works.size();
  for (const Kernel &kernel : *kernels) {
    works.push_back({kernel, notes::kSteps.isOn(kernel.getOp()) ||
                                 !kernel.collect<TileOpInterface>().empty()});
    if (step == Step::Settle) {
      attachTarget(scope, kernel.getOp(), kernel.getTarget());
      guardRawMultiplies(kernel);
    }
  }
  return success();
}

FailureOr<bool> Lowering::runStep(Step step, Operation *root,
                                  Operation *scope) {
  bool isFirst = !firstOpen, isLast = step == Step::LowerCollectives;
  if (isFirst && failed(begin(step, root, scope)))
    return failure();
  bool anyRan = isFirst, anyFailed = false;
  for (Work &work : llvm::drop_begin(works, firstOpen.value_or(0))) {
    if (!work.hasTiles && !isLast)
      continue;
    anyRan = true;
    anyFailed |= failed(runStep(step, work, scope));
  }
  if (anyFailed)
    return failure();
  if (!isLast)
    return anyRan;
  if (failed(legalizeOffloadedCode(root)))
    return failure();
  eraseLaneAttributes(root);
  if (failed(convertHostOps(root, scope)))
    return failure();
  return true;
}

LogicalResult Lowering::runSteps(Operation *root, PassRunner runPasses,
                                 Operation *scope) {
  firstOpen.reset();
  if (runPasses) {
    OpPassManager steps(root->getName());
    addStepPasses(steps, *this);
    return runPasses(steps, root);
  }
  for (unsigned step :
       llvm::seq_inclusive(0U, unsigned(Step::LowerCollectives)))
    if (failed(runStep(Step(step), root, scope)))
      return failure();
  return success();
}

/// States `size` on each public function outside the gpu dialect, and gives
/// those that are not yet marked as kernels.
static FailureOr<SmallVector<Operation *>>
declareWorkgroupSize(Operation *root, ArrayRef<int32_t> size) {
  auto isPossible = [](int64_t threads) {
    return threads > 0 && threads <= Kernel::kMaxThreads;
  };
  if (!llvm::all_of(size, isPossible) || !isPossible(llvm::product_of(size)))
    return root->emitError() << "the workgroup size is [" << size
                             << "], but a workgroup has 1 to "
                             << Kernel::kMaxThreads << " threads";
  constexpr StringLiteral name =
      gpu::GPUDialect::KnownBlockSizeAttrHelper::getNameStr();
  auto given = DenseI32ArrayAttr::get(root->getContext(), size);
  SmallVector<Operation *> unmarked;
  WalkResult result =
      root->walk([&](FunctionOpInterface function) -> WalkResult {
        if (!function.isPublic() ||
            function->getParentOfType<gpu::GPUModuleOp>() ||
            function
                ->walk([](gpu::LaunchOp) { return WalkResult::interrupt(); })
                .wasInterrupted())
          return success();
        if (Attribute own = function->getAttr(name); own && own != given)
          return function.emitError()
                 << "workgroup sizes disagree: this function says " << own
                 << ", but the options say " << given;
        function->setAttr(name, given);
        if (!function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()))
          unmarked.push_back(function);
        return success();
      });
  if (result.wasInterrupted())
    return failure();
  return unmarked;
}

LogicalResult Lowering::run(Operation *root, PassRunner runPasses,
                            Operation *scope) {
  std::optional<SmallVector<Operation *>> entries(std::in_place);
  if (options.workgroupSize)
    entries = declareWorkgroupSize(root, *options.workgroupSize);
  if (!entries)
    return failure();
  StringRef mark = gpu::GPUDialect::getKernelFuncAttrName();
  for (Operation *entry : *entries)
    entry->setAttr(mark, UnitAttr::get(root->getContext()));
  LogicalResult result = runSteps(root, runPasses, scope ? scope : root);
  for (Operation *entry : *entries)
    entry->removeAttr(mark);
  return result;
}

LogicalResult lane::lowerAndReport(Operation *root, Lowering lowering,
                                   PassRunner runPasses) {
  if (failed(lowering.run(root, runPasses)) ||
      failed(lowering.report(root->getLoc())))
    return failure();
  adjustLaunches(root, root);
  return success();
}

LogicalResult lane::lowerLaneOps(Operation *root,
                                 const LoweringOptions &options) {
  loadLoweringDialects(*root->getContext());
  return lowerAndReport(root, Lowering(options));
}

void lane::loadLoweringDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerLoweringDialects(registry);
  for (StringRef name : registry.getDialectNames())
    if (!context.getLoadedDialect(name))
      registry.getDialectAllocator(name)(&context);
}

void lane::registerLoweringDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, gpu::GPUDialect, LaneDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
                  nvgpu::NVGPUDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect,
                  scf::SCFDialect, tile::TileDialect, ub::UBDialect,
                  vector::VectorDialect>();
}
