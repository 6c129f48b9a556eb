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
#include "Pipelines/RuntimeCalls.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;

constexpr unsigned kNumLaunchSizes = 6;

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
      if (!kernel.isKernel())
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

FailureOr<Program> lane::compileProgram(ModuleOp module,
                                        const CompileOptions &options,
                                        llvm::LLVMContext &context) {
  std::vector<launch::Signature> signatures = addEntryPoints(module);
  if (failed(outlineKernels(module, options.request)))
    return failure();
  std::optional<std::vector<CompiledObject>> objects =
      compileKernels(module, options);
  if (!objects)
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
