//===- Program.cpp - Whole programs, with their host code -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Program.h"

#include "Backend/Backend.h"
#include "Backend/ExternalTools.h"
#include "Backend/ToLLVM.h"
#include "Launch/Signature.h"
#include "Offload/Offload.h"
#include "Pipelines/RuntimeCalls.h"
#include "Stock/Decompose.h"
#include "Stock/Refusals.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::lane;

constexpr unsigned kNumLaunchSizes = 6;

/// LLVM rounds to bf16 by this call, which GCC's library has only from
/// version 13 on.
constexpr StringLiteral kRoundingFunctions = R"(
define weak hidden bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
})";

static std::string spell(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

static launch::Parameter describe(Type type) {
  launch::Parameter parameter;
  parameter.spelling = spell(type);
  auto memref = dyn_cast<MemRefType>(type);
  Type element = memref ? memref.getElementType() : type;
  SmallVector<int64_t> strides;
  if (!element.isIntOrIndexOrFloat() ||
      (memref && failed(memref.getStridesAndOffset(strides, parameter.offset))))
    return parameter;
  parameter.element = spell(element);
  parameter.bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  parameter.isMemRef = bool(memref);
  if (memref)
    parameter.sizes = memref.getShape().vec();
  parameter.strides.assign(strides.begin(), strides.end());
  return parameter;
}

static func::FuncOp addLauncher(ModuleOp module, SymbolTable &symbols,
                                gpu::GPUFuncOp kernel) {
  ImplicitLocOpBuilder b(kernel.getLoc(), module.getContext());
  SmallVector<Type> types(kNumLaunchSizes, b.getIndexType());
  llvm::append_range(types, kernel.getArgumentTypes());
  auto launcher = func::FuncOp::create(b, (kernel.getName() + "_launch").str(),
                                       b.getFunctionType(types, {}));
  symbols.insert(launcher);
  b.setInsertionPointToStart(launcher.addEntryBlock());
  ValueRange arguments = launcher.getArguments();
  gpu::LaunchFuncOp::create(
      b, kernel, gpu::KernelDim3{arguments[0], arguments[1], arguments[2]},
      gpu::KernelDim3{arguments[3], arguments[4], arguments[5]},
      /*dynamicSharedMemorySize=*/nullptr,
      arguments.drop_front(kNumLaunchSizes));
  func::ReturnOp::create(b);
  return launcher;
}

static std::vector<launch::Signature> addEntryPoints(ModuleOp module) {
  std::vector<launch::Signature> signatures;
  auto add = [&](FunctionOpInterface source,
                 func::FuncOp function) -> launch::Signature & {
    function->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(),
                      UnitAttr::get(module.getContext()));
    launch::Signature signature = {
        source.getName().str(), function.getName().str(), source != function};
    for (Type type : source.getArgumentTypes())
      signature.parameters.push_back(describe(type));
    for (unsigned number : llvm::seq(function.getNumArguments()))
      signature.results += bool(function.getArgAttr(number, kResultAttrName));
    if (std::string name = (function.getName() + kSizesSuffix).str();
        signature.results != 0 && module.lookupSymbol(name))
      signature.sizesSymbol = name;
    return signatures.emplace_back(std::move(signature));
  };
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      add(function, function);
  SymbolTable symbols(module);
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  UnitAttr::get(module.getContext()));
  for (auto device : module.getOps<gpu::GPUModuleOp>()) {
    for (auto kernel : device.getOps<gpu::GPUFuncOp>()) {
      if (!kernel.isKernel() || kernel->hasAttr(kInternalAttrName))
        continue;
      launch::Signature &signature =
          add(kernel, addLauncher(module, symbols, kernel));
      if (std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize())
        signature.block.assign(block->begin(), block->end());
    }
  }
  return signatures;
}

/// Lets a launcher call `function` with an array of 64-bit words.
static void addPackedCaller(llvm::Function &function) {
  llvm::IRBuilder<> b(function.getContext());
  llvm::Function *caller = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
      llvm::Function::ExternalLinkage,
      launch::kCallerPrefix + function.getName(), function.getParent());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", caller));
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : function.args())
    arguments.push_back(b.CreateAlignedLoad(
        argument.getType(),
        b.CreateConstGEP1_32(b.getInt64Ty(), caller->getArg(0),
                             argument.getArgNo()),
        llvm::Align(8)));
  b.CreateCall(&function, arguments);
  b.CreateRetVoid();
}

/// Outlining copies what a `gpu.launch` calls. This erases the originals that
/// cannot run on the host, unless host code may call one.
static LogicalResult
eraseDeviceFunctions(ModuleOp module,
                     std::vector<launch::Signature> &signatures) {
  SetVector<Operation *> functions;
  for (auto function : module.getOps<func::FuncOp>())
    if (holds(function, runsOnlyInKernels))
      functions.insert(function);
  for (size_t next = 0; next < functions.size(); ++next)
    for (auto caller : module.getOps<func::FuncOp>())
      if (!SymbolTable::symbolKnownUseEmpty(
              SymbolTable::getSymbolName(functions[next]), caller))
        functions.insert(caller);
  for (Operation *op : functions) {
    auto function = cast<func::FuncOp>(op);
    auto hasCopy = [&](gpu::GPUModuleOp device) {
      return device.lookupSymbol(function.getName());
    };
    if (function.isPublic() &&
        llvm::none_of(module.getOps<gpu::GPUModuleOp>(), hasCopy))
      return checkStockOps(module, /*target=*/nullptr);
  }
  for (Operation *function : functions) {
    llvm::erase_if(signatures, [&](const launch::Signature &signature) {
      return signature.symbol ==
             SymbolTable::getSymbolName(function).getValue();
    });
    function->erase();
  }
  return success();
}

static LogicalResult checkClusters(ModuleOp module,
                                   ArrayRef<CompiledObject> objects) {
  WalkResult result = module.walk([&](gpu::LaunchFuncOp launch) -> WalkResult {
    for (const CompiledObject &object : objects)
      if (launch.hasClusterSize() && !hasClusters(object.target) &&
          object.module == launch.getKernelModuleName())
        return emitError(launch.getLoc())
               << "this launch asks for clusters, which "
               << object.target.getName()
               << " lacks; leave them out, or choose by lane.target_is";
    return success();
  });
  return failure(result.wasInterrupted());
}

FailureOr<Program> lane::compileProgram(ModuleOp module,
                                        const CompileOptions &options,
                                        llvm::LLVMContext &context) {
  if (failed(offloadIfWanted(module, options)))
    return failure();
  std::vector<launch::Signature> signatures = addEntryPoints(module);
  if (failed(outlineKernels(module, options.request)) ||
      failed(eraseDeviceFunctions(module, signatures)))
    return failure();
  std::optional<std::vector<CompiledObject>> objects =
      compileKernels(module, options);
  if (!objects || failed(checkClusters(module, *objects)))
    return failure();
  Program program = {translateHost(module, options.forSimulator, context),
                     launch::writeSignatures(signatures)};
  if (!program.host)
    return failure();
  program.usesAmd =
      !objects->empty() && objects->front().target.getVendor() == Vendor::AMD;
  return program;
}

llvm::Expected<std::string> lane::linkSharedLibrary(Program &program,
                                                    StringRef runtimeFolder) {
  llvm::Module &host = *program.host;
  for (const launch::Signature &signature :
       launch::readSignatures(program.signatures))
    addPackedCaller(*host.getFunction(signature.symbol));
  llvm::Constant *text =
      llvm::ConstantDataArray::getString(host.getContext(), program.signatures);
  auto *table = cast<llvm::GlobalVariable>(
      host.getOrInsertGlobal(launch::kSignaturesSymbol, text->getType()));
  table->setInitializer(text);
  table->setConstant(true);
  addRuntimeCalls(host);
  llvm::SMDiagnostic unused;
  std::unique_ptr<llvm::Module> rounding =
      llvm::parseAssemblyString(kRoundingFunctions, unused, host.getContext());
  rounding->setDataLayout(host.getDataLayout());
  llvm::Linker::linkModules(host, std::move(rounding));
  llvm::Expected<std::string> object = generateHostObject(host);
  if (!object)
    return object;

  std::vector<std::string> arguments = {"-shared", "-Wl,-Bsymbolic", "-o",
                                        "{out}", "{0}"};
  // On AMD the `mgpu` functions stay undefined, for MLIR's ROCm runtime or
  // libLanewiseHip to give.
  if (!program.usesAmd)
    arguments.insert(arguments.end(),
                     {"-Wl,--whole-archive",
                      (runtimeFolder + "/libLanewiseCuda.a").str(),
                      "-Wl,--no-whole-archive", "-ldl"});
  arguments.push_back((runtimeFolder + "/libLanewiseRuntime.a").str());
  return runTool(kCxx, arguments, {*object});
}
