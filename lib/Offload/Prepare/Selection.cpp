//===- Selection.cpp - What offloading leaves as it is --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Prepare/Selection.h"

#include "Offload/HostCode.h"
#include "Offload/Prepare/Foreign.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

bool offload::isLeft(Operation *op) {
  while (op && !op->hasAttr(kLeftAttrName))
    op = op->getParentOp();
  return op;
}

SymbolUsers::SymbolUsers(ModuleOp module) {
  module.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    op->getAttrDictionary().walk<WalkOrder::PreOrder>([&](SymbolRefAttr name) {
      users[name.getRootReference()].insert(op);
      return WalkResult::skip();
    });
    return op->hasTrait<OpTrait::SymbolTable>() ? WalkResult::skip()
                                                : WalkResult::advance();
  });
}

DenseSet<Operation *> offload::findReached(ArrayRef<func::FuncOp> functions) {
  SymbolTableCollection tables;
  SetVector<Operation *> reached(functions.begin(), functions.end());
  for (size_t next = 0; next < reached.size(); ++next)
    reached[next]->walk([&](Operation *op) {
      SymbolRefAttr name;
      if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
        name = launch.getKernel();
      else if (auto call = dyn_cast<func::CallOp>(op); call && !isHeld(op))
        name = call.getCalleeAttr();
      if (Operation *callee =
              name ? tables.lookupNearestSymbolFrom(op, name) : nullptr)
        reached.insert(callee);
    });
  return {reached.begin(), reached.end()};
}

static bool mayNeedPlacing(Value value) {
  while (auto view = value.getDefiningOp<ViewLikeOpInterface>())
    value = view.getViewSource();
  return isa<BaseMemRefType>(value.getType()) &&
         !value.getDefiningOp<gpu::AllocOp>();
}

SmallVector<func::FuncOp> offload::findBufferOwners(ModuleOp module) {
  DenseSet<Operation *> onDevice = findDeviceCode(module);
  auto functions = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
        return !function.isExternal() && !onDevice.contains(function);
      });
  SymbolTable symbols(module);
  llvm::EquivalenceClasses<Operation *> sharers;
  for (func::FuncOp function : functions) {
    sharers.unionSets(isLeft(function) ? function.getOperation()
                                       : module.getOperation(),
                      function);
    function.walk([&](func::CallOp call) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (callee && !callee.isExternal() &&
          (llvm::any_of(call.getOperands(), mayNeedPlacing) ||
           llvm::any_of(call.getResults(), mayNeedPlacing)))
        sharers.unionSets(function, callee);
    });
  }
  llvm::erase_if(functions, [&](func::FuncOp function) {
    return !sharers.isEquivalent(function, module);
  });
  return functions;
}

bool offload::isScript(Operation *op) {
  auto module = dyn_cast<ModuleOp>(op);
  if (!module)
    return op->getName().getDialectNamespace() == "transform";
  return module.getBody()->empty()
             ? op->hasAttr("transform.with_named_sequence")
             : llvm::all_of(llvm::make_pointer_range(module), isScript);
}

void offload::eraseScripts(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(module))
    if (isScript(&op))
      op.erase();
    else if (auto inner = dyn_cast<ModuleOp>(op))
      eraseScripts(inner);
}
