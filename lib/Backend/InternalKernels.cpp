//===- InternalKernels.cpp - Kernels whose launches are all known ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/InternalKernels.h"

#include "Stock/Decompose.h"
#include "Tiles/Launches.h"
#include "Tiles/Steps.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;

/// Each module costs a start of the assembler and a load by the driver. So past
/// this many, each takes up to `kMostKernels`.
constexpr size_t kEnoughModules = 16, kMostKernels = 8;
/// A module of more ops than this outgrows the processor's cache while it is
/// converted, which makes each op slower.
constexpr size_t kMostOps = 2048;

static bool isMovable(gpu::GPUFuncOp kernel) {
  std::optional<SymbolTable::UseRange> uses =
      SymbolTable::getSymbolUses(kernel);
  return kernel.isKernel() && kernel->hasAttr(kInternalAttrName) && uses &&
         uses->empty();
}

/// The driver may wait for running kernels before it loads another module. So a
/// kernel that polls must share its module with the one that it waits for.
static bool mayPoll(Operation *op) {
  return isa<scf::WhileOp>(op) || op->getNumSuccessors() != 0;
}

static void spread(gpu::GPUModuleOp module, SymbolTable &symbols,
                   const LaunchTable &launches) {
  auto kernels =
      llvm::filter_to_vector(module.getOps<gpu::GPUFuncOp>(), isMovable);
  size_t ops = 0;
  module.walk([&](Operation *) { ++ops; });
  size_t count = std::min(
      kernels.size(),
      std::max({kEnoughModules, llvm::divideCeil(kernels.size(), kMostKernels),
                ops / kMostOps}));
  SmallVector<gpu::GPUModuleOp> parts = {module};
  while (parts.size() < count) {
    gpu::GPUModuleOp part = module.cloneWithoutRegions();
    part.getBodyRegion().emplaceBlock();
    part.setName((module.getName() + "_" + Twine(parts.size())).str());
    symbols.insert(part, std::next(parts.back()->getIterator()));
    parts.push_back(part);
  }
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    gpu::GPUModuleOp part = parts[number % count];
    for (gpu::LaunchFuncOp launch : launches.lookup(kernel))
      launch.setKernelAttr(SymbolRefAttr::get(part.getSymNameAttr(),
                                              FlatSymbolRefAttr::get(kernel)));
    kernel->moveBefore(part.getBody(), part.getBody()->end());
  }
}

void lane::spreadInternalKernels(ModuleOp root) {
  SymbolTable symbols(root);
  LaunchTable launches(root);
  for (auto module : llvm::to_vector(root.getOps<gpu::GPUModuleOp>()))
    if (!holds(module, mayPoll))
      spread(module, symbols, launches);
}

/// The offset, the sizes and the strides, in the order of a descriptor.
static SmallVector<int64_t> listFields(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  SmallVector<int64_t> fields = {offset};
  llvm::append_range(fields, type.getShape());
  llvm::append_range(fields, strides);
  return fields;
}

/// The arguments that stand for `memref` in a launch.
static void takeApart(ImplicitLocOpBuilder &b, TypedValue<MemRefType> memref,
                      SmallVectorImpl<Value> &operands) {
  auto toWord = [&](Value index) -> Value {
    return arith::IndexCastOp::create(b, b.getI64Type(), index);
  };
  operands.push_back(LLVM::IntToPtrOp::create(
      b, b.getType<LLVM::LLVMPointerType>(),
      toWord(memref::ExtractAlignedPointerAsIndexOp::create(b, memref))));
  SmallVector<int64_t> fields = listFields(memref.getType());
  if (ShapedType::isStaticShape(fields))
    return;
  auto parts = memref::ExtractStridedMetadataOp::create(b, memref);
  for (auto [field, value] :
       llvm::zip_equal(fields, parts->getResults().drop_front()))
    if (ShapedType::isDynamic(field))
      operands.push_back(toWord(value));
}

/// The memref that such arguments stand for. `addArgument` gives the next.
static Value putTogether(ImplicitLocOpBuilder &b, MemRefType type,
                         const LLVMTypeConverter &converter,
                         function_ref<Value(Type)> addArgument) {
  // The first pointer of a descriptor serves only to free the memory.
  SmallVector<Value> values(2, addArgument(b.getType<LLVM::LLVMPointerType>()));
  for (int64_t field : listFields(type))
    values.push_back(ShapedType::isDynamic(field)
                         ? addArgument(b.getI64Type())
                         : LLVM::ConstantOp::create(b, b.getI64Type(), field));
  return UnrealizedConversionCastOp::create(
             b, type,
             MemRefDescriptor::pack(b, b.getLoc(), converter, type, values))
      .getResult(0);
}

void lane::shortenArguments(gpu::GPUFuncOp kernel,
                            ArrayRef<gpu::LaunchFuncOp> launches) {
  LLVMTypeConverter converter(kernel.getContext());
  auto isShortened = [&](Type type) {
    auto memref = dyn_cast<MemRefType>(type);
    return memref && !memref.getMemorySpace() && memref.isStrided() &&
           converter.convertType(memref);
  };
  for (gpu::LaunchFuncOp launch : launches) {
    ImplicitLocOpBuilder b(launch.getLoc(), launch);
    SmallVector<Value> operands;
    for (Value operand : launch.getKernelOperands())
      if (isShortened(operand.getType()))
        takeApart(b, cast<TypedValue<MemRefType>>(operand), operands);
      else
        operands.push_back(operand);
    launch.getKernelOperandsMutable().assign(operands);
  }

  Block &entry = kernel.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &entry);
  SmallVector<Type> types;
  SmallVector<Attribute> attributes;
  for (auto [number, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    BlockArgument old = entry.getArgument(types.size());
    attributes.push_back(kernel.getArgAttrDict(number));
    if (!isShortened(type)) {
      types.push_back(type);
      continue;
    }
    old.replaceAllUsesWith(
        putTogether(b, cast<MemRefType>(type), converter, [&](Type own) {
          types.push_back(own);
          return entry.insertArgument(old.getArgNumber(), own, old.getLoc());
        }));
    entry.eraseArgument(old.getArgNumber());
    attributes.resize(types.size());
  }
  kernel.setFunctionType(b.getFunctionType(types, {}));
  kernel.setAllArgAttrs(attributes);
}
