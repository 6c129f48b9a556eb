//===- Backend.cpp - From LLVM IR to an object for one chip ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Backend.h"

#include "Backend/AmdFaults.h"
#include "Backend/CodeObject.h"
#include "Backend/Crowding.h"
#include "Backend/DeviceLibraries.h"
#include "Backend/ExternalTools.h"
#include "Backend/LongFunctions.h"
#include "Backend/NvidiaFaults.h"
#include "Backend/Ptxas.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <map>
#include <mutex>

using namespace mlir;
using namespace mlir::lane;
using llvm::createStringError;
using llvm::Expected;

Location ObjectRequest::locate(StringRef function) const {
  Operation *found = SymbolTable::lookupSymbolIn(source, function);
  return (found ? found : source)->getLoc();
}

void ObjectRequest::noteSpill(StringRef function, const Twine &amount) const {
  findings.push_back(
      {locate(function), "Spill",
       "this kernel spills " + amount.str() +
           " to memory, which is slow; use smaller tiles, or shorter vectors"});
}

static Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const llvm::Triple &triple, StringRef processor,
              StringRef features) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  std::string problem;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return createStringError(problem);
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      target->createMCSubtargetInfo(triple, "", ""));
  if (!processor.empty() && !info->isCPUStringValid(processor))
    return createStringError(
        "LLVM " LLVM_VERSION_STRING " does not know " + processor +
        ", so it cannot make machine code for it; lane-lower and the "
        "simulator do work for this chip");
  llvm::TargetOptions options;
  // lld drops `.ctors`, and kernels are registered by a constructor.
  options.UseInitArray = true;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, processor, features, options, llvm::Reloc::PIC_, std::nullopt,
      llvm::CodeGenOptLevel::Aggressive));
}

/// The passes that look at several functions do not heed `optnone`, so
/// `isEachAlone` leaves them out.
static void optimise(llvm::Module &module, llvm::TargetMachine &machine,
                     bool isEachAlone = false) {
  // SLP stays off: it would merge adds into `v_pk_add_f32`, which takes no DPP.
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation skipsMarked(/*DebugLogging=*/false);
  skipsMarked.registerCallbacks(callbacks);
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  const llvm::OptimizationLevel &level = llvm::OptimizationLevel::O3;
  if (isEachAlone)
    createModuleToFunctionPassAdaptor(
        builder.buildFunctionSimplificationPipeline(
            level, llvm::ThinOrFullLTOPhase::None))
        .run(module, modules);
  else
    builder.buildPerModuleDefaultPipeline(level).run(module, modules);
}

/// For each AMD kernel that spills, how many vector registers.
using Spills = std::map<std::string, std::string>;

namespace {
/// Without this, an error in the back end would end the process.
struct Listener : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (const auto *remark =
            dyn_cast<llvm::DiagnosticInfoOptimizationBase>(&info))
      for (const auto &argument : remark->getArgs())
        if (spills && argument.Key == "VGPRSpill" && argument.Val != "0")
          (*spills)[remark->getFunction().getName().str()] = argument.Val;
    if (info.getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream os(errors);
      llvm::DiagnosticPrinterRawOStream printer(os);
      info.print(printer);
    }
    return true;
  }
  bool isAnyRemarkEnabled() const override { return spills; }
  bool isAnalysisRemarkEnabled(StringRef pass) const override {
    return spills && pass == "kernel-resource-usage";
  }

  std::string errors;
  Spills *spills = nullptr;
};
} // namespace

static Expected<std::string> emit(llvm::Module &module,
                                  llvm::TargetMachine &machine,
                                  llvm::CodeGenFileType type,
                                  bool isCrowded = false,
                                  Spills *spills = nullptr) {
  auto handler = std::make_unique<Listener>();
  Listener &listener = *handler;
  listener.spills = spills;
  module.getContext().setDiagnosticHandler(std::move(handler));
  SmallString<0> output;
  llvm::raw_svector_ostream os(output);
  auto passes = isCrowded ? std::make_unique<CrowdedPassManager>()
                          : std::make_unique<llvm::legacy::PassManager>();
  if (machine.addPassesToEmitFile(*passes, os, nullptr, type))
    return createStringError(
        "LLVM cannot write this kind of file for the target");
  passes->run(module);
  listener.spills = nullptr;
  if (!listener.errors.empty())
    return createStringError(listener.errors);
  return std::string(output);
}

std::string lane::writeBitcode(const llvm::Module &module) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  llvm::WriteBitcodeToFile(module, os);
  return bytes;
}

static void configureSymbols(llvm::Module &module,
                             const llvm::TargetMachine &machine) {
  // LLVM counts on the preferred alignment of a global that states none, but
  // its PTX declares only that of the element.
  for (llvm::GlobalVariable &global : module.globals())
    if (!global.getAlign())
      global.setAlignment(module.getDataLayout().getPreferredAlign(&global));
  for (llvm::Function &function : module) {
    if (function.isIntrinsic())
      continue;
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
    function.setConvergent();
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
    // ptxas refuses a kernel that has both.
    if (function.hasFnAttribute("nvvm.reqntid"))
      function.removeFnAttr("nvvm.maxntid");
    // Upstream's default of 256 would refuse launches that NVIDIA takes.
    if (function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL &&
        !function.getMetadata("reqd_work_group_size") &&
        function.getFnAttribute("amdgpu-flat-work-group-size")
                .getValueAsString() == "1,256")
      function.addFnAttr("amdgpu-flat-work-group-size", "1,1024");
  }
}

/// Gives GCN text, an hsaco or bitcode of the optimised `module`.
static Expected<std::string> generateForAmd(llvm::Module &module,
                                            llvm::TargetMachine &machine,
                                            const ObjectRequest &request,
                                            Spills &spills) {
  hideElementsOf24Bits(module);
  keepSignsOfHalves(module, request.target.has(Feature::Mfma) &&
                                !request.target.has(Feature::MfmaCdna4));
  bool isText = request.format == CompilationTarget::Assembly,
       isBitcode = request.format == CompilationTarget::Offload;
  const llvm::Function *crowded = findCrowdedFunction(module);
  if (crowded && !isBitcode)
    request.findings.push_back(
        {request.locate(crowded->getName()), "BasicAllocator",
         "this function holds far more values than there are registers, so "
         "its whole module gets LLVM's basic register allocator; use shorter "
         "vectors in a loop, or give the function a module of its own"});

  // From RDNA 3 on, LLVM folds DPP into instructions of every encoding.
  if (request.target.has(Feature::Permlane64) && hasDppMoves(module)) {
    Expected<std::string> trial =
        emit(*llvm::CloneModule(module), machine,
             llvm::CodeGenFileType::AssemblyFile, crowded, &spills);
    if (!trial)
      return trial;
    if (hasIllegalDpp(*trial, machine)) {
      request.findings.push_back(
          {request.source->getLoc(), "UnfoldedDpp",
           "LLVM folded a DPP move into an instruction that " +
               request.target.getLLVMProcessor() +
               " lacks, so each move of this module stays an instruction of "
               "its own"});
      spills.clear();
      hideDppMoves(module);
    } else if (isText) {
      return trial;
    }
  }

  if (isBitcode)
    return writeBitcode(module);
  Expected<std::string> code = emit(module, machine,
                                    isText ? llvm::CodeGenFileType::AssemblyFile
                                           : llvm::CodeGenFileType::ObjectFile,
                                    crowded, &spills);
  if (!code || isText)
    return code;
  return runTool(kLld, {"-shared", "--no-undefined", "{0}", "-o", "{out}"},
                 {*code});
}

Expected<Object> lane::generateObject(llvm::Module &module,
                                      const ObjectRequest &request) {
  const Target &target = request.target;
  Attribute upstream = request.upstream;
  if (!upstream)
    return createStringError(
        "the generic target has no machine code; name a chip, or use "
        "lane-lower and a pipeline of your own");
  auto amd = dyn_cast<ROCDL::ROCDLTargetAttr>(upstream);
  auto nvidia = dyn_cast<NVVM::NVVMTargetAttr>(upstream);
  llvm::Triple triple(amd ? amd.getTriple() : nvidia.getTriple());
  // Of several PTX versions, LLVM takes the highest.
  std::string features =
      amd ? amd.getFeatures().str()
          : (nvidia.getFeatures() + "," + target.getLLVMFeatures()).str();
  auto machine = createMachine(triple, target.getLLVMProcessor(),
                               StringRef(features).trim(','));
  if (!machine)
    return machine.takeError();
  module.setTargetTriple(triple);
  module.setDataLayout((*machine)->createDataLayout());
  if (amd)
    if (llvm::Error error = setCodeObjectVersion(module, target, amd.getAbi()))
      return error;

  SmallVector<std::string> libraries;
  if (ArrayAttr link = amd ? amd.getLink() : nvidia.getLink())
    for (auto path : link.getAsValueRange<StringAttr>())
      libraries.push_back(path.str());
  if (llvm::Error error = linkDeviceLibraries(module, target, libraries))
    return error;
  configureSymbols(module, **machine);
  optimise(module, **machine);

  if (nvidia)
    keepLoadsInPlace(module);
  if (nvidia && request.format == CompilationTarget::Offload)
    return Object{writeBitcode(module), request.format};
  Spills spills;
  Expected<std::string> code =
      amd ? generateForAmd(module, **machine, request, spills)
          : emit(module, **machine, llvm::CodeGenFileType::AssemblyFile);
  if (!code)
    return code.takeError();
  for (const auto &[kernel, count] : spills)
    request.noteSpill(kernel, count + " registers");
  if (nvidia)
    *code = repairPtx(module, *code);
  if (amd || request.format == CompilationTarget::Assembly)
    return Object{std::move(*code), request.format};
  return assemblePtx(*code, request);
}

Expected<std::string> lane::generateHostObject(llvm::Module &module) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  auto machine = createMachine(triple, "", "");
  if (!machine)
    return machine.takeError();
  module.setTargetTriple(triple);
  module.setDataLayout((*machine)->createDataLayout());
  bool isLong = simplifyLongFunctions(module);
  if (isLong)
    (*machine)->setOptLevel(llvm::CodeGenOptLevel::None);
  optimise(module, **machine, /*isEachAlone=*/isLong);
  return emit(module, **machine, llvm::CodeGenFileType::ObjectFile);
}
