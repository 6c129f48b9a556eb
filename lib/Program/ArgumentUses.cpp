//===- ArgumentUses.cpp - What a function does to a memref ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/ArgumentUses.h"

#include "Offload/Offload.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;
using namespace mlir::lane;

/// Offloaded kernels move dense tensors in pieces of this size.
constexpr unsigned kTensorAlignment = 16;

namespace {
/// Follows a memref through its views, descriptors, calls and branches.
class UseFinder {
public:
  UseFinder(launch::Parameter &found, SymbolTableCollection &symbols)
      : found(found), symbols(symbols) {}

  void run(Value memref);

private:
  void follow(ValueRange values, bool isInKernel);
  void visit(OpOperand &use, bool isInKernel);
  void visitAccess(OpOperand &use, bool isInKernel);

  launch::Parameter &found;
  SymbolTableCollection &symbols;
  SetVector<std::pair<Value, unsigned>> aliases;
  /// What the accesses promise, unless the code looks at the address first.
  unsigned accessAlignment = 0;
  bool readsAddress = false;
};
} // namespace

void UseFinder::follow(ValueRange values, bool isInKernel) {
  for (Value value : values)
    if (Type type = value.getType();
        !type.isIntOrIndexOrFloat() &&
        !isa<VectorType, ComplexType, gpu::AsyncTokenType, gpu::MMAMatrixType>(
            type))
      aliases.insert({value, isInKernel});
}

void UseFinder::visitAccess(OpOperand &use, bool isInKernel) {
  Operation *op = use.getOwner();
  bool reads = !isMemoryEffectFree(op), writes = reads;
  if (auto known = dyn_cast<MemoryEffectOpInterface>(op)) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    known.getEffects(effects);
    llvm::erase_if(effects, [&](const MemoryEffects::EffectInstance &effect) {
      return effect.getValue() && effect.getValue() != use.get();
    });
    reads = !effects.empty();
    writes = llvm::any_of(effects, [](const auto &effect) {
      return isa<MemoryEffects::Write, MemoryEffects::Free>(effect.getEffect());
    });
  }
  found.isWritten |= writes;
  // The host only queues what an op of these dialects does.
  if (isInKernel ||
      !isa_and_present<gpu::GPUDialect, nvgpu::NVGPUDialect>(op->getDialect()))
    (isInKernel ? found.isUsedByKernels : found.isUsedByHost) |= reads;
  if (auto promise = op->getAttrOfType<IntegerAttr>("alignment")) {
    unsigned &most =
        isa<memref::AssumeAlignmentOp>(op) ? found.alignment : accessAlignment;
    most = std::max<unsigned>(most, promise.getInt());
  }
  readsAddress |= isa<memref::ExtractAlignedPointerAsIndexOp>(op);
  follow(op->getResults(), isInKernel);
}

void UseFinder::visit(OpOperand &use, bool isInKernel) {
  Operation *op = use.getOwner();
  unsigned number = use.getOperandNumber();
  isInKernel |= bool(op->getParentOfType<gpu::LaunchOp>());
  auto enter = [&](Operation *callee, OperandRange operands, bool isKernel) {
    auto function = dyn_cast_if_present<FunctionOpInterface>(callee);
    if (!function || function.isExternal())
      return visitAccess(use, isKernel);
    follow(function.getArgument(number - operands.getBeginOperandIndex()),
           isKernel);
    follow(op->getResults(), isKernel);
  };
  if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
    return enter(symbols.lookupNearestSymbolFrom(op, launch.getKernel()),
                 launch.getKernelOperands(), /*isKernel=*/true);
  if (auto call = dyn_cast<CallOpInterface>(op))
    return enter(call.resolveCallableInTable(&symbols), call.getArgOperands(),
                 isInKernel);
  // A descriptor stands for its source, and only reads its table.
  if (isa<TileOpInterface>(op) &&
      (!isa<DescriptorOpInterface>(op) || number != 0)) {
    found.isUsedByKernels = true;
    found.isWritten |= isa<AccStoreOp, AccAddOp>(op);
    return;
  }
  if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    if (auto argument = branch.getSuccessorBlockArgument(number))
      follow(*argument, isInKernel);
    return;
  }
  if (isa<FunctionOpInterface>(op->getParentOp()) &&
      op->hasTrait<OpTrait::ReturnLike>())
    return;
  Operation *holder =
      op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
  if (!isa<RegionBranchOpInterface>(holder))
    return visitAccess(use, isInKernel);
  follow(holder->getResults(), isInKernel);
  for (Region &region : holder->getRegions())
    follow(region.getArguments(), isInKernel);
}

void UseFinder::run(Value memref) {
  Operation *function = memref.getParentRegion()->getParentOp();
  found.isWritten = found.isUsedByKernels = false;
  follow(memref, isa<gpu::GPUFuncOp>(function));
  for (size_t next = 0; next < aliases.size(); ++next) {
    auto [alias, isInKernel] = aliases[next];
    for (OpOperand &use : alias.getUses())
      visit(use, isInKernel);
  }
  if (!readsAddress)
    found.alignment = std::max(found.alignment, accessAlignment);
  else
    function->getParentOfType<ModuleOp>().walk([&](LLVM::IntToPtrOp) {
      found.isWritten = found.isUsedByKernels = true;
    });
}

void lane::describeUses(BlockArgument argument, launch::Parameter &parameter,
                        SymbolTableCollection &symbols) {
  auto function = cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  auto has = [&](StringRef name) {
    return bool(function.getArgAttr(argument.getArgNumber(), name));
  };
  parameter.isTensor = has(kTensorAttrName) || has(kResultAttrName);
  if (!parameter.isTensor)
    return UseFinder(parameter, symbols).run(argument);
  parameter.alignment = parameter.isDense ? kTensorAlignment : 0;
  parameter.isWritten = has(kResultAttrName) || has(kDonateAttrName);
}
