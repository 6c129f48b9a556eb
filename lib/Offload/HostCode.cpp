//===- HostCode.cpp - The functions that are being offloaded --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/HostCode.h"

#include "Offload/IR/FuseDialect.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

LogicalResult
offload::forEachModule(ModuleOp module,
                       function_ref<LogicalResult(ModuleOp)> visit) {
  for (auto inner : module.getOps<ModuleOp>())
    if (failed(forEachModule(inner, visit)))
      return failure();
  return visit(module);
}

SmallVector<func::FuncOp> offload::findPendingFunctions(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return !function.isExternal() && function->hasAttr(kPendingAttrName);
      });
}

LogicalResult
offload::forEachFunction(ModuleOp module,
                         function_ref<LogicalResult(func::FuncOp)> visit) {
  return forEachModule(module, [&](ModuleOp own) {
    return success(
        llvm::all_of(findPendingFunctions(own), [&](func::FuncOp function) {
          return succeeded(visit(function));
        }));
  });
}

DenseSet<Operation *> offload::findDeviceCode(ModuleOp module) {
  SymbolTable symbols(module);
  SetVector<Operation *> reached;
  module.walk([&](gpu::LaunchOp launch) { reached.insert(launch); });
  for (size_t next = 0; next < reached.size(); ++next)
    reached[next]->walk([&](func::CallOp call) {
      if (Operation *callee = symbols.lookup(call.getCallee()))
        reached.insert(callee);
    });
  return {reached.begin(), reached.end()};
}

constexpr auto kRunsForElements =
    llvm::IsaPred<linalg::LinalgOp, tensor::PadOp, tensor::GenerateOp, FusionOp,
                  TensorScanOp, TensorSortOp, TensorTopKOp, TensorScatterOp>;

SmallVector<Operation *> offload::collectHostOps(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return op->getNumRegions() != 0 &&
                   (kRunsForElements(op) || isa<gpu::LaunchOp>(op))
               ? WalkResult::skip()
               : WalkResult::advance();
  });
  return ops;
}

SetVector<Block *> offload::collectHostBlocks(func::FuncOp function) {
  SetVector<Block *> blocks;
  for (Operation *op : collectHostOps(function))
    blocks.insert(op->getBlock());
  return blocks;
}

Operation *offload::findBodyOwner(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !kRunsForElements(op));
  return op;
}

Value offload::findFiller(Operation *op) {
  auto fill = dyn_cast_if_present<linalg::FillOp>(op);
  return fill && fill.value().getType() == getElementTypeOrSelf(fill.output())
             ? fill.value()
             : Value();
}

Value offload::findSplat(Value tensor) {
  while (isView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return findFiller(tensor.getDefiningOp());
}

bool offload::isReshape(Operation *op) {
  return isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                         tensor::CastOp>(op);
}

bool offload::isView(Operation *op) {
  return isReshape(op) || isa_and_present<tensor::ExtractSliceOp>(op);
}

Value offload::peelReshapes(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}
