//===- Backend.cpp - From LLVM IR to an object for one chip ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Backend.h"

#include "Backend/AmdFaults.h"
#include "Backend/DeviceLibraries.h"
#include "Backend/ExternalTools.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/Diagnostics.h"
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
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <mutex>

using namespace mlir;
using namespace mlir::lane;
using llvm::createStringError;
using llvm::Expected;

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

static void optimise(llvm::Module &module, llvm::TargetMachine &machine) {
  // SLP stays off: it would merge adds into `v_pk_add_f32`, which takes no DPP.
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O3)
      .run(module, modules);
}

static Expected<std::string> emit(llvm::Module &module,
                                  llvm::TargetMachine &machine,
                                  llvm::CodeGenFileType type) {
  // Without a handler, an error in the back end ends the process.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *info, void *text) {
        if (info->getSeverity() != llvm::DS_Error)
          return;
        llvm::raw_string_ostream os(*static_cast<std::string *>(text));
        llvm::DiagnosticPrinterRawOStream printer(os);
        info->print(printer);
      },
      &errors);
  SmallString<0> output;
  llvm::raw_svector_ostream os(output);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, os, nullptr, type))
    return createStringError(
        "LLVM cannot write this kind of file for the target");
  passes.run(module);
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty())
    return createStringError(errors);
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

static Expected<std::string> assemblePtx(StringRef ptx, const Target &target,
                                         bool fat) {
  std::string processor = target.getLLVMProcessor();
  Expected<std::string> cubin =
      runTool(kPtxas, {"-arch=" + processor, "{0}", "-o", "{out}"}, {ptx});
  if (!cubin || !fat)
    return cubin;
  std::string image = "--image3=sm=" + processor.substr(3);
  return runTool(kFatbinary,
                 {"-64", "--create={out}", image + ",kind=elf,file={0}",
                  image + ",kind=ptx,file={1}"},
                 {*cubin, ptx});
}

Expected<std::string> lane::generateObject(llvm::Module &module, Location loc,
                                           const Target &target,
                                           Attribute upstream,
                                           CompilationTarget format) {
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
  unsigned abi = 0;
  if (amd && !amd.getAbi().getAsInteger(10, abi))
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version",
                         abi);

  SmallVector<std::string> libraries;
  if (ArrayAttr link = amd ? amd.getLink() : nvidia.getLink())
    for (auto path : link.getAsValueRange<StringAttr>())
      libraries.push_back(path.str());
  if (llvm::Error error = linkDeviceLibraries(module, target, libraries))
    return error;
  configureSymbols(module, **machine);
  optimise(module, **machine);
  if (amd)
    hideElementsOf24Bits(module);

  bool isText = format == CompilationTarget::Assembly;
  // From RDNA 3 on, LLVM folds DPP into instructions of every encoding.
  if (target.has(Feature::Permlane64) && hasDppMoves(module)) {
    Expected<std::string> trial = emit(*llvm::CloneModule(module), **machine,
                                       llvm::CodeGenFileType::AssemblyFile);
    if (!trial)
      return trial;
    if (hasIllegalDpp(*trial, **machine)) {
      emitRemark(loc)
          << "LLVM folded a DPP move into an instruction that "
          << target.getLLVMProcessor()
          << " lacks, so each move of this module stays an instruction of "
             "its own";
      hideDppMoves(module);
    } else if (isText) {
      return trial;
    }
  }

  if (format == CompilationTarget::Offload)
    return writeBitcode(module);
  Expected<std::string> code =
      emit(module, **machine,
           amd && !isText ? llvm::CodeGenFileType::ObjectFile
                          : llvm::CodeGenFileType::AssemblyFile);
  if (!code || isText)
    return code;
  if (amd)
    return runTool(kLld, {"-shared", "--no-undefined", "{0}", "-o", "{out}"},
                   {*code});
  return assemblePtx(*code, target, format == CompilationTarget::Fatbin);
}

Expected<std::string> lane::generateHostObject(llvm::Module &module) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  auto machine = createMachine(triple, "", "");
  if (!machine)
    return machine.takeError();
  module.setTargetTriple(triple);
  module.setDataLayout((*machine)->createDataLayout());
  optimise(module, **machine);
  return emit(module, **machine, llvm::CodeGenFileType::ObjectFile);
}
