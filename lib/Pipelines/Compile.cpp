//===- Compile.cpp - Turns each gpu.module into a gpu.binary --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Compile.h"

#include "Backend/Backend.h"
#include "Backend/DeviceChecks.h"
#include "Backend/Suffixes.h"
#include "Backend/ToLLVM.h"
#include "Backend/UpstreamTarget.h"
#include "Collectives/Stages.h"
#include "Instrumentation/SimulatorChecks.h"
#include "Instrumentation/TileChecks.h"
#include "Offload/Offload.h"
#include "Pipelines/Lower.h"
#include "Pipelines/Spelling.h"
#include "Simulator/Markers.h"
#include "Stock/Decompose.h"
#include "Tiles/HostMaps.h"
#include "Tiles/Scratch.h"
#include "lanewise/Pipelines/Passes.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/IR/Module.h"

#include <set>

namespace mlir::lane {
#define GEN_PASS_DEF_LANECOMPILEPASS
#include "lanewise/Pipelines/Passes.h.inc"
} // namespace mlir::lane

using namespace mlir;
using namespace mlir::lane;

void lane::registerCompilerDialects(DialectRegistry &registry) {
  registerLoweringDialects(registry);
  registerOffloadDialects(registry);
  registerTranslationDialects(registry);
  createGpuKernelOutliningPass()->getDependentDialects(registry);
}

void lane::loadCompilerDialects(MLIRContext &context) {
  loadLoweringDialects(context);
  context.getOrLoadDialect("func");
}

LogicalResult lane::offloadIfWanted(ModuleOp module,
                                    const CompileOptions &options) {
  if (!options.offloads)
    return success();
  DialectRegistry registry;
  registerOffloadDialects(registry);
  for (StringRef name : registry.getDialectNames())
    module.getContext()->getOrLoadDialect(name);
  return failure(
      failed(checkSpelling(module)) ||
      failed(offloadLinalg(module, {options.request, options.defaultChip,
                                    options.explain, options.allowsTf32})) ||
      failed(verify(module)));
}

static Attribute findNearestTarget(Operation *op) {
  for (; op; op = op->getParentOp())
    if (Attribute target = op->getDiscardableAttr(LaneDialect::kTargetAttrName))
      return target;
  return {};
}

/// A launch whose block size follows from the target then has a constant one.
static void answerQueries(Operation *host, const TargetRequest &request) {
  if (std::optional<Target> target =
          llvm::expectedToOptional(lookupTarget(host, request))
              .value_or(std::nullopt))
    resolveTargetQueries(Kernel(host, *target));
}

/// Outlining copies what a launch calls, and the host may not be able to
/// compile the originals.
static void eraseHostCopies(ModuleOp module) {
  DenseSet<StringAttr> copied;
  for (auto device : module.getOps<gpu::GPUModuleOp>())
    for (auto function : device.getOps<FunctionOpInterface>())
      copied.insert(function.getNameAttr());
  for (bool changed = true; std::exchange(changed, false);)
    for (auto function :
         llvm::make_early_inc_range(module.getOps<FunctionOpInterface>()))
      if (function.isPrivate() && copied.contains(function.getNameAttr()) &&
          SymbolTable::symbolKnownUseEmpty(function, module)) {
        function.erase();
        changed = true;
      }
}

LogicalResult lane::outlineKernels(ModuleOp module,
                                   const TargetRequest &request) {
  llvm::SetVector<Operation *> hosts;
  module.walk([&](gpu::LaunchOp launch) {
    if (auto host = launch->getParentOfType<FunctionOpInterface>())
      hosts.insert(host);
  });
  for (Operation *host : hosts)
    answerQueries(host, request);
  DenseSet<Operation *> written;
  module.walk([&](gpu::LaunchFuncOp launch) { written.insert(launch); });
  PassManager passes(module.getContext());
  passes.addPass(createGpuLaunchSinkIndexComputationsPass());
  passes.addPass(createGpuKernelOutliningPass());
  if (failed(passes.run(module)))
    return failure();
  module.walk([&](gpu::LaunchFuncOp launch) {
    if (Attribute target = findNearestTarget(launch);
        target && !written.contains(launch))
      SymbolTable::lookupNearestSymbolFrom(launch, launch.getKernelModuleName())
          ->setDiscardableAttr(LaneDialect::kTargetAttrName, target);
  });
  eraseHostCopies(module);
  return success();
}

namespace {
class Compiler {
public:
  explicit Compiler(const CompileOptions &options)
      : options(options), lowering({}, options.explainSvg) {
    lowering.options.explain = options.explain;
    if (options.forSimulator)
      lowering.onTilesSettled = insertTileChecks;
  }

  LogicalResult run(ModuleOp module);
  std::vector<CompiledObject> objects;

private:
  SmallVector<Attribute> selectAttachedTargets(gpu::GPUModuleOp module) const;
  FailureOr<Target> findTarget(gpu::GPUModuleOp module) const;
  gpu::ObjectAttr compileFor(gpu::GPUModuleOp original, Attribute attached);

  const CompileOptions &options;
  Lowering lowering;
  /// The target of the first object, as the queries in its kernels saw it.
  std::optional<TargetRequest> firstRequest;
};
} // namespace

/// One for each object to make; null if none is attached. The option picks
/// among several, and the simulator needs only one.
SmallVector<Attribute>
Compiler::selectAttachedTargets(gpu::GPUModuleOp module) const {
  if (!module.getTargetsAttr())
    return {Attribute()};
  std::optional<Target> wanted =
      llvm::expectedToOptional(Target::parse(options.request.chip));
  auto targets =
      llvm::filter_to_vector(module.getTargetsAttr(), [&](Attribute target) {
        return wanted && getAttachedChip(target) == wanted;
      });
  // An option that spells one of several suffixes picks that one.
  auto isOther = [&](Attribute target) {
    auto nvidia = dyn_cast<NVVM::NVVMTargetAttr>(target);
    return !nvidia || nvidia.getChip() != options.request.chip;
  };
  if (!llvm::all_of(targets, isOther))
    llvm::erase_if(targets, isOther);
  if (targets.empty())
    llvm::append_range(targets, module.getTargetsAttr());
  if (options.forSimulator)
    targets.truncate(1);
  return targets;
}

/// The target that all functions of `module` share.
FailureOr<Target> Compiler::findTarget(gpu::GPUModuleOp module) const {
  SmallVector<Operation *> sites;
  for (auto function : module.getOps<FunctionOpInterface>())
    sites.push_back(function);
  if (sites.empty())
    sites.push_back(module);
  std::optional<Target> shared;
  for (Operation *site : sites) {
    llvm::Expected<std::optional<Target>> found =
        lookupTarget(site, options.request);
    if (!found)
      return emitError(site->getLoc(), toString(found.takeError()));
    const std::optional<Target> &own = *found;
    if (own && shared && *own != *shared)
      return emitError(site->getLoc())
             << "this function is for " << own->str()
             << ", but another in its gpu.module is for " << shared->str()
             << "; give each target a module of its own";
    shared = own ? own : shared;
  }
  if (shared)
    return *shared;
  if (options.defaultChip.empty())
    return emitError(module.getLoc(),
                     "no target; name one, such as gfx942 or sm90, in the "
                     "options or as lane.target");
  llvm::Expected<Target> fallback =
      Target::parse(options.defaultChip, options.request.waveSize);
  if (!fallback)
    return emitError(module.getLoc(), toString(fallback.takeError()));
  return *fallback;
}

/// Upstream's conversion would drop these attributes.
static void passMapsByValue(llvm::Function &kernel, unsigned count) {
  llvm::LLVMContext &context = kernel.getContext();
  for (llvm::Argument &map :
       llvm::drop_begin(kernel.args(), kernel.arg_size() - count)) {
    map.addAttr(llvm::Attribute::getWithByValType(
        context,
        llvm::ArrayType::get(llvm::Type::getInt8Ty(context), kMapBytes)));
    map.addAttr(llvm::Attribute::get(context, "nvvm.grid_constant"));
  }
}

gpu::ObjectAttr Compiler::compileFor(gpu::GPUModuleOp original,
                                     Attribute attached) {
  MLIRContext *context = original.getContext();
  OwningOpRef<ModuleOp> container = ModuleOp::create(original.getLoc());
  gpu::GPUModuleOp module = original.clone();
  container->push_back(module);
  module.setTargetsAttr(attached ? ArrayAttr::get(context, attached) : nullptr);
  if (Attribute nearest = findNearestTarget(original))
    module->setDiscardableAttr(LaneDialect::kTargetAttrName, nearest);
  std::optional<Target> found = findTarget(module);
  if (!found)
    return {};
  Target target = *found;
  if (failed(expandLaneZeroRegions(module)))
    return {};
  if (options.forSimulator)
    insertClusterChecks(module, target);
  lowering.options.target = {target.getSpelling(), target.getWaveSize()};
  if (!firstRequest)
    firstRequest = lowering.options.target;
  if (attached)
    module.setTargetsAttr(
        ArrayAttr::get(context, getUpstreamTarget(context, target, attached)));
  // One launch cannot suit several objects that each change their arguments.
  if (target.has(Feature::Tma) && selectAttachedTargets(original).size() == 1)
    for (auto kernel : module.getOps<gpu::GPUFuncOp>())
      if (kernel->hasAttr(kInternalAttrName))
        notes::kInternal.set(kernel, 1);
  if (failed(lowering.run(module)))
    return {};
  // Lowering may have added features, or raised the suffix.
  if (module.getTargetsAttr())
    attached = module.getTargetsAttr()[0];
  if (std::optional<Target> raised = getAttachedChip(attached))
    target = target.withSuffix(raised->getSuffix()).value_or(target);
  if (failed(checkWorkgroupMemory(module, target)) ||
      failed(checkDeclaredMemory(module, target, options.forSimulator)))
    return {};
  adjustLaunches(module, original->getParentOp());
  // A launch with another block would break what the lowering has assumed.
  module.walk([&](gpu::GPUFuncOp function) {
    if (function.isKernel() && function.getKnownBlockSizeAttr() &&
        target.getVendor() != Vendor::AMD)
      function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                        function.getKnownBlockSizeAttr());
  });

  llvm::StringMap<unsigned> maps;
  for (auto kernel : module.getOps<gpu::GPUFuncOp>())
    maps[kernel.getName()] = countHostMaps(kernel);
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> code =
      translateDevice(*container, target, options.forSimulator, llvmContext,
                      options.lineTables);
  if (!code)
    return {};
  for (llvm::Function &kernel : *code)
    passMapsByValue(kernel, maps.lookup(kernel.getName()));
  Attribute upstream = getUpstreamTarget(context, target, attached);
  if (options.forSimulator) {
    code->addModuleFlag(llvm::Module::Error, sim::kChipFlag,
                        llvm::MDString::get(llvmContext, target.getSpelling()));
    code->addModuleFlag(llvm::Module::Error, sim::kWaveFlag,
                        target.getWaveSize());
    upstream = NVVM::NVVMTargetAttr::get(context);
  }
  llvm::Expected<Object> object =
      options.forSimulator
          ? Object{writeBitcode(*code), options.format}
          : generateObject(*code, {original, target, upstream, options.format,
                                   options.allowsPtx, options.lineTables});
  if (!object) {
    emitError(original.getLoc(), toString(object.takeError()));
    return {};
  }
  objects.push_back({original.getName().str(), target, object->bytes});
  return gpu::ObjectAttr::get(upstream, gpu::CompilationTarget(object->format),
                              StringAttr::get(context, object->bytes), nullptr,
                              nullptr);
}

LogicalResult Compiler::run(ModuleOp module) {
  SmallVector<gpu::GPUModuleOp> devices;
  module.walk([&](gpu::GPUModuleOp device) { devices.push_back(device); });
  // Several kernels may come from one op, and would each repeat its remarks.
  std::set<std::pair<const void *, std::string>> said;
  std::optional<ScopedDiagnosticHandler> filter;
  filter.emplace(module.getContext(), [&](Diagnostic &found) {
    return success(
        found.getSeverity() == DiagnosticSeverity::Remark &&
        !said.emplace(found.getLocation().getAsOpaquePointer(), found.str())
             .second);
  });
  for (gpu::GPUModuleOp device : devices) {
    SmallVector<Attribute> binaries;
    for (Attribute attached : selectAttachedTargets(device)) {
      if (attached &&
          !isa<NVVM::NVVMTargetAttr, ROCDL::ROCDLTargetAttr>(attached))
        return emitError(device.getLoc())
               << "cannot compile for " << attached
               << "; attach an #nvvm.target or #rocdl.target";
      if (!options.forSimulator)
        warnOfIgnoredSettings(attached, device.getLoc());
      binaries.push_back(compileFor(device, attached));
      if (!binaries.back())
        return failure();
    }
    OpBuilder builder(device);
    gpu::BinaryOp::create(builder, device.getLoc(), device.getName(),
                          device.getOffloadingHandlerAttr(), binaries);
    device.erase();
  }
  filter.reset();
  for (auto function : module.getOps<FunctionOpInterface>())
    for (unsigned number : llvm::seq(function.getNumArguments()))
      for (StringRef name : {kTensorAttrName, kResultAttrName, kDonateAttrName})
        function.removeArgAttr(number, name);
  // Host code may ask about the target too.
  TargetRequest &request = lowering.options.target = options.request;
  if (request.chip.empty() && firstRequest &&
      llvm::none_of(module.getOps(),
                    [](Operation &op) { return findNearestTarget(&op); }))
    request = *firstRequest;
  if (failed(lowering.run(module)))
    return failure();
  return lowering.report(module.getLoc());
}

FailureOr<std::vector<CompiledObject>>
lane::compileKernels(ModuleOp module, const CompileOptions &options) {
  Compiler compiler(options);
  if (failed(compiler.run(module)))
    return failure();
  return std::move(compiler.objects);
}

namespace {
struct CompilePass : lane::impl::LaneCompilePassBase<CompilePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerCompilerDialects(registry);
  }

  void runOnOperation() override {
    if (failed(outlineKernels(getOperation(), {target, wave})) ||
        failed(compileKernels(
            getOperation(),
            {{{target, wave}, "", format, explain, explainSvg, lineTables}})))
      signalPassFailure();
  }
};
} // namespace
