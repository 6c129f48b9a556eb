//===- EntryPoints.cpp - What a caller can call ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/EntryPoints.h"

#include "Offload/Offload.h"
#include "Program/ArgumentUses.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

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
  if (memref) {
    parameter.sizes = memref.getShape().vec();
    parameter.isDense = memref.getLayout().isIdentity();
  }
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

/// For each dynamic size of the results, the argument and the dimension whose
/// size it is, or -1 twice.
static std::vector<int64_t> findSizeSources(func::FuncOp sizes) {
  BlockArgument list = sizes.getArguments().back();
  std::vector<int64_t> sources(
      2 * cast<MemRefType>(list.getType()).getNumElements(), -1);
  for (auto store : sizes.front().getOps<memref::StoreOp>()) {
    auto dimension = store.getValue().getDefiningOp<memref::DimOp>();
    if (store.getMemRef() != list || !dimension)
      continue;
    auto argument = dyn_cast<BlockArgument>(dimension.getSource());
    std::optional<int64_t> number = dimension.getConstantIndex(),
                           place = getConstantIntValue(store.getIndices()[0]);
    if (argument && number && place) {
      sources[2 * *place] = argument.getArgNumber();
      sources[2 * *place + 1] = *number;
    }
  }
  return sources;
}

/// Says in `signature` which results are stored over arguments of `function`,
/// and completes the order of the results.
static LogicalResult noteDonations(FunctionOpInterface function,
                                   launch::Signature &signature) {
  SmallVector<std::pair<unsigned, Attribute>> donors;
  for (unsigned number : llvm::seq(function.getNumArguments()))
    if (Attribute result = function.getArgAttr(number, kDonateAttrName))
      donors.emplace_back(number, result);
  size_t count = signature.values.size() + signature.results + donors.size();
  std::string order(count, 't');
  for (auto [number, attribute] : donors) {
    launch::Parameter &parameter = signature.parameters[number];
    auto result = dyn_cast<IntegerAttr>(attribute);
    size_t place = result ? result.getValue().getLimitedValue() : count;
    if (!parameter.isTensor || place >= count || order[place] == 'd')
      return emitError(function.getLoc())
             << "argument " << number << " of '" << function.getName()
             << "' has " << kDonateAttrName << " = " << attribute
             << "; give it to a tensor argument, with the number of a result "
                "that no other argument has";
    order[place] = 'd';
    parameter.donation = int64_t(place);
  }
  // If the input has been offloaded before, only the values are listed, and
  // then they count as the first of the other results.
  bool isWhole = signature.order.size() == count;
  size_t values = 0;
  for (auto [place, kind] : llvm::enumerate(order))
    if (kind == 't' && (isWhole ? signature.order[place] == 'v'
                                : values++ < signature.values.size()))
      kind = 'v';
  signature.order = order;
  return success();
}

llvm::StringMap<std::string> lane::listResults(ModuleOp module) {
  llvm::StringMap<std::string> results;
  for (auto function : module.getOps<func::FuncOp>())
    for (Type type : function.getResultTypes())
      results[function.getName()] += isa<TensorType>(type) ? 't' : 'v';
  return results;
}

FailureOr<std::vector<launch::Signature>>
lane::addEntryPoints(ModuleOp module,
                     const llvm::StringMap<std::string> &results) {
  std::vector<launch::Signature> signatures;
  SymbolTableCollection tables;
  SymbolTable &symbols = tables.getSymbolTable(module);
  bool anyFailed = false;
  auto add = [&](FunctionOpInterface source,
                 func::FuncOp function) -> launch::Signature & {
    function->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(),
                      UnitAttr::get(module.getContext()));
    launch::Signature signature = {
        source.getName().str(), function.getName().str(), source != function};
    for (BlockArgument argument :
         source.getArguments().take_front(source.getArgumentTypes().size()))
      if (signature.parameters.emplace_back(describe(argument.getType()))
              .isMemRef)
        describeUses(argument, signature.parameters.back(), tables);
    for (Type type : source.getResultTypes())
      signature.values.push_back(describe(type));
    for (unsigned number : llvm::seq(function.getNumArguments()))
      signature.results += bool(function.getArgAttr(number, kResultAttrName));
    signature.order = results.lookup(function.getName());
    anyFailed |= failed(noteDonations(source, signature));
    if (auto sizes = symbols.lookup<func::FuncOp>(
            (function.getName() + kSizesSuffix).str());
        signature.results != 0 && sizes) {
      signature.sizesSymbol = sizes.getName();
      signature.sizeSources = findSizeSources(sizes);
    }
    return signatures.emplace_back(std::move(signature));
  };
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      add(function, function);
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
  if (anyFailed)
    return failure();
  return signatures;
}

void lane::addValueStorers(ModuleOp module,
                           std::vector<launch::Signature> &signatures) {
  SymbolTable symbols(module);
  for (launch::Signature &signature : signatures) {
    if (signature.values.empty() ||
        llvm::any_of(signature.values, [](const launch::Parameter &value) {
          return value.element.empty() || value.isMemRef;
        }))
      continue;
    auto function = symbols.lookup<func::FuncOp>(signature.symbol);
    ImplicitLocOpBuilder b(function.getLoc(), module.getContext());
    auto types = llvm::to_vector(function.getArgumentTypes());
    for (Type type : function.getResultTypes())
      types.push_back(MemRefType::get({}, type));
    auto storer = func::FuncOp::create(b, signature.symbol + "_values",
                                       b.getFunctionType(types, {}));
    signature.valuesSymbol = symbols.insert(storer).str();
    b.setInsertionPointToStart(storer.addEntryBlock());
    ValueRange arguments = storer.getArguments();
    auto call = func::CallOp::create(
        b, function, arguments.take_front(function.getNumArguments()));
    for (auto [value, place] : llvm::zip_equal(
             call.getResults(), arguments.take_back(call.getNumResults())))
      memref::StoreOp::create(b, value, place, ValueRange());
    func::ReturnOp::create(b);
  }
}
