//===- Compile.cpp - Turns each gpu.module into a gpu.binary --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Compile.h"

#include "Backend/Backend.h"
#include "Backend/DeviceChecks.h"
#include "Backend/InternalKernels.h"
#include "Backend/Suffixes.h"
#include "Backend/ToLLVM.h"
#include "Backend/UpstreamTarget.h"
#include "Instrumentation/SimulatorChecks.h"
#include "Instrumentation/TileChecks.h"
#include "Offload/Offload.h"
#include "Offload/Prepare/Foreign.h"
#include "Offload/Prepare/Selection.h"
#include "Pipelines/Lower.h"
#include "Simulator/Markers.h"
#include "Stock/Decompose.h"
#include "Support/Remarks.h"
#include "Tiles/HostMaps.h"
#include "Tiles/Launches.h"
#include "Tiles/Scratch.h"
#include "lanewise/Pipelines/Passes.h"
#include "lanewise/Pipelines/TransformOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/Threading.h"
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
  registerTransformOps(registry);
  registerTranslationDialects(registry);
  createGpuKernelOutliningPass()->getDependentDialects(registry);
}

void lane::loadCompilerDialects(MLIRContext &context) {
  loadLoweringDialects(context);
  context.getOrLoadDialect("func");
}

LogicalResult lane::runPasses(OpPassManager &passes, Operation *op,
                              const CompileOptions &options, bool verifies) {
  if (options.runInPass)
    return options.runInPass(passes, op);
  PassManager manager(op->getName());
  static_cast<OpPassManager &>(manager) = std::move(passes);
  manager.enableVerifier(verifies);
  if (options.configurePasses && failed(options.configurePasses(manager)))
    return failure();
  if (options.timing)
    manager.enableTiming(*options.timing);
  return manager.run(op);
}

TimingScope lane::startTimer(const CompileOptions &options, StringRef name) {
  return options.timing ? options.timing->nest(name) : TimingScope();
}

LogicalResult lane::offloadIfWanted(ModuleOp module,
                                    const CompileOptions &options) {
  offload::eraseScripts(module);
  if (!options.offloads)
    return success();
  OpPassManager passes(ModuleOp::getOperationName());
  addOffloadPasses(passes, {options.request, options.defaultChip,
                            options.explain, options.allowsTf32});
  return failure(
      failed(runPasses(passes, module, options, /*verifies=*/true)) ||
      failed(offload::refuseForeignOps(module)));
}

namespace {
/// An object on its way from LLVM IR to bytes, which shares nothing with the
/// others.
struct Job {
  gpu::GPUModuleOp source;
  Target target;
  Attribute upstream;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> code;
  Object object = {"", CompilationTarget::Binary};
  std::vector<Finding> findings = {};
  std::optional<std::string> error = {};
};

class Compiler {
public:
  Compiler(ModuleOp root, const CompileOptions &options)
      : root(root), options(options), lowering({}, options.explainSvg),
        launches(root) {
    lowering.options.explain = options.explain;
    lowering.isForStock = false;
    if (options.forSimulator)
      lowering.onTilesSettled = insertTileChecks;
  }

  LogicalResult run();
  std::vector<CompiledObject> objects;

private:
  SmallVector<Attribute> selectAttachedTargets(gpu::GPUModuleOp module) const;
  FailureOr<Target> findTarget(gpu::GPUModuleOp module) const;
  LogicalResult lower(ModuleOp module);
  LogicalResult addJob(gpu::GPUModuleOp original, Attribute attached);
  LogicalResult addJobs(gpu::GPUModuleOp device);
  void generate(Job &job) const;
  LogicalResult embedObjects();
  LogicalResult lowerHost();

  ModuleOp root;
  const CompileOptions &options;
  Lowering lowering;
  LaunchTable launches;
  std::vector<Job> jobs;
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

LogicalResult Compiler::lower(ModuleOp module) {
  auto run = [&](OpPassManager &passes, Operation *op) {
    return runPasses(passes, op, options, /*verifies=*/false);
  };
  return lowering.run(module, run);
}

LogicalResult Compiler::addJob(gpu::GPUModuleOp original, Attribute attached) {
  MLIRContext *context = original.getContext();
  // A pass can run others only on what is within its own op.
  OpBuilder builder(original);
  OwningOpRef<ModuleOp> container =
      ModuleOp::create(builder, original.getLoc());
  gpu::GPUModuleOp module = original.clone();
  container->push_back(module);
  module.setTargetsAttr(attached ? ArrayAttr::get(context, attached) : nullptr);
  if (Attribute nearest = findNearestTarget(original))
    module->setDiscardableAttr(LaneDialect::kTargetAttrName, nearest);
  std::optional<Target> found = findTarget(module);
  if (!found)
    return failure();
  Target target = *found;
  if (failed(expandLaneZeroRegions(module)))
    return failure();
  if (options.forSimulator)
    insertClusterChecks(module, target);
  lowering.options.target = {target.getSpelling(), target.getWaveSize()};
  if (!firstRequest)
    firstRequest = lowering.options.target;
  if (attached)
    module.setTargetsAttr(
        ArrayAttr::get(context, getUpstreamTarget(context, target, attached)));
  // One launch cannot suit several objects that each change their arguments.
  SmallVector<gpu::GPUFuncOp> internal;
  if (selectAttachedTargets(original).size() == 1)
    for (auto kernel : module.getOps<gpu::GPUFuncOp>())
      if (kernel->hasAttr(kInternalAttrName))
        internal.push_back(kernel);
  if (target.has(Feature::Tma))
    for (gpu::GPUFuncOp kernel : internal)
      notes::kInternal.set(kernel, 1);
  if (failed(lower(*container)))
    return failure();
  TimingScope timer = startTimer(options, "Kernels to LLVM IR");
  container->getOperation()->remove();
  // Lowering may have added features, or raised the suffix.
  if (module.getTargetsAttr())
    attached = module.getTargetsAttr()[0];
  if (std::optional<Target> raised = getAttachedChip(attached))
    target = target.withSuffix(raised->getSuffix()).value_or(target);
  if (failed(checkWorkgroupMemory(module, target)) ||
      failed(checkDeclaredMemory(module, target, options.forSimulator)))
    return failure();
  adjustLaunches(module, launches);
  for (gpu::GPUFuncOp kernel : internal)
    shortenArguments(kernel, launches.lookup(kernel));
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
  auto llvmContext = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateDevice(*container, target, options.forSimulator, *llvmContext,
                      options.lineTables);
  if (!code)
    return failure();
  for (llvm::Function &kernel : *code)
    passMapsByValue(kernel, maps.lookup(kernel.getName()));
  Attribute upstream = getUpstreamTarget(context, target, attached);
  if (options.forSimulator) {
    code->addModuleFlag(
        llvm::Module::Error, sim::kChipFlag,
        llvm::MDString::get(*llvmContext, target.getSpelling()));
    code->addModuleFlag(llvm::Module::Error, sim::kWaveFlag,
                        target.getWaveSize());
    upstream = NVVM::NVVMTargetAttr::get(context);
  }
  jobs.push_back(
      {original, target, upstream, std::move(llvmContext), std::move(code)});
  return success();
}

LogicalResult Compiler::addJobs(gpu::GPUModuleOp device) {
  for (Attribute attached : selectAttachedTargets(device)) {
    if (attached &&
        !isa<NVVM::NVVMTargetAttr, ROCDL::ROCDLTargetAttr>(attached))
      return emitError(device.getLoc())
             << "cannot compile for " << attached
             << "; attach an #nvvm.target or #rocdl.target";
    if (!options.forSimulator)
      warnOfIgnoredSettings(attached, device.getLoc());
    if (failed(addJob(device, attached)))
      return failure();
  }
  return success();
}

void Compiler::generate(Job &job) const {
  llvm::Expected<Object> object =
      options.forSimulator
          ? Object{writeBitcode(*job.code), options.format}
          : generateObject(*job.code, {job.source, job.target, job.upstream,
                                       options.format, options.allowsPtx,
                                       options.lineTables, job.findings});
  if (object)
    job.object = std::move(*object);
  else
    job.error = toString(object.takeError());
  job.code.reset();
  job.context.reset();
}

/// Replaces each `gpu.module` by a `gpu.binary`.
LogicalResult Compiler::embedObjects() {
  TimingScope timer = startTimer(options, "Kernels to machine code");
  parallelForEach(root.getContext(), jobs, [&](Job &job) { generate(job); });
  llvm::MapVector<gpu::GPUModuleOp, SmallVector<Attribute>> binaries;
  for (Job &job : jobs) {
    for (const auto &[location, name, text] : job.findings)
      if (name.empty())
        emitWarning(location, text);
      else
        emitFallback(location, Stage::Compile, name) << text;
    if (const std::optional<std::string> &error = job.error)
      return emitError(job.source.getLoc(), *error);
    binaries[job.source].push_back(gpu::ObjectAttr::get(
        job.upstream, gpu::CompilationTarget(job.object.format),
        StringAttr::get(root.getContext(), job.object.bytes), nullptr,
        nullptr));
    objects.push_back(
        {job.source.getName().str(), job.target, std::move(job.object.bytes)});
  }
  for (auto &[device, own] : binaries) {
    OpBuilder builder(device);
    gpu::BinaryOp::create(builder, device.getLoc(), device.getName(),
                          device.getOffloadingHandlerAttr(), own);
    device.erase();
  }
  return success();
}

/// All at once, as the context keeps each list that it has ever seen.
static void eraseArgumentMarks(FunctionOpInterface function) {
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  for (DictionaryAttr &own : all) {
    NamedAttrList kept(own);
    for (StringRef name : {kTensorAttrName, kResultAttrName, kDonateAttrName})
      kept.erase(name);
    own = kept.getDictionary(function.getContext());
  }
  function.setAllArgAttrs(all);
}

LogicalResult Compiler::lowerHost() {
  for (auto function : root.getOps<FunctionOpInterface>())
    eraseArgumentMarks(function);
  // Host code may ask about the target too.
  TargetRequest &request = lowering.options.target = options.request;
  if (request.chip.empty() && firstRequest &&
      llvm::none_of(root.getOps(),
                    [](Operation &op) { return findNearestTarget(&op); }))
    request = *firstRequest;
  return lower(root);
}

LogicalResult Compiler::run() {
  SmallVector<gpu::GPUModuleOp> devices;
  root.walk([&](gpu::GPUModuleOp device) { devices.push_back(device); });
  // Several kernels may come from one op, and would each repeat its remarks.
  std::set<std::pair<const void *, std::string>> said;
  std::optional<ScopedDiagnosticHandler> filter;
  filter.emplace(root.getContext(), [&](Diagnostic &found) {
    return success(
        found.getSeverity() == DiagnosticSeverity::Remark &&
        !said.emplace(found.getLocation().getAsOpaquePointer(), found.str())
             .second);
  });
  for (gpu::GPUModuleOp device : devices)
    if (failed(addJobs(device)))
      return failure();
  if (failed(embedObjects()))
    return failure();
  filter.reset();
  return failure(failed(lowerHost()) || failed(lowering.report(root.getLoc())));
}

FailureOr<std::vector<CompiledObject>>
lane::compileKernels(ModuleOp module, const CompileOptions &options) {
  Compiler compiler(module, options);
  if (failed(compiler.run()))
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
    auto run = [this](OpPassManager &passes, Operation *op) {
      return runPipeline(passes, op);
    };
    CompileOptions options;
    options.request = {target, wave};
    options.format = format;
    options.explain = explain;
    options.explainSvg = explainSvg;
    options.lineTables = lineTables;
    options.runInPass = run;
    if (failed(outlineKernels(getOperation(), options)) ||
        failed(legalizeOffloadedCode(getOperation())) ||
        failed(compileKernels(getOperation(), options)))
      signalPassFailure();
  }
};
} // namespace
