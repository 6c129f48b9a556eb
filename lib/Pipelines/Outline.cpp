//===- Outline.cpp - Parts kernels from host code -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Stages.h"
#include "Pipelines/Compile.h"
#include "Stock/Decompose.h"
#include "Stock/Refusals.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::lane;

Attribute lane::findNearestTarget(Operation *op) {
  for (; op; op = op->getParentOp())
    if (Attribute target = op->getDiscardableAttr(LaneDialect::kTargetAttrName))
      return target;
  return {};
}

/// A launch whose block size follows from the target then has a constant one.
static void answerQueries(Operation *host, const TargetRequest &request) {
  if (std::optional<Target> target =
          llvm::expectedToOptional(lookupTarget(host, request))
              .value_or(std::nullopt))
    resolveTargetQueries(Kernel(host, *target));
}

/// The functions that cannot run on the host, and those that call them.
static SetVector<Operation *> findDeviceFunctions(ModuleOp module,
                                                  const SymbolUserMap &users) {
  SetVector<Operation *> functions;
  for (auto function : module.getOps<func::FuncOp>())
    if (holds(function, runsOnlyInKernels))
      functions.insert(function);
  for (size_t next = 0; next < functions.size(); ++next)
    for (Operation *user : users.getUsers(functions[next]))
      if (auto caller = user->getParentOfType<func::FuncOp>())
        functions.insert(caller);
  return functions;
}

/// Outlining copies what a launch calls. This erases each private original that
/// nothing else uses. If the host code is to be compiled, it also erases those
/// that cannot run there, unless host code may call one.
static LogicalResult eraseHostCopies(ModuleOp module, bool compilesHost) {
  DenseSet<StringAttr> copied;
  for (auto device : module.getOps<gpu::GPUModuleOp>())
    for (auto function : device.getOps<FunctionOpInterface>())
      copied.insert(function.getNameAttr());
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  SetVector<Operation *> erased;
  if (compilesHost)
    erased = findDeviceFunctions(module, users);
  for (Operation *op : erased)
    if (auto function = cast<FunctionOpInterface>(op);
        function.isPublic() && !copied.contains(function.getNameAttr()) &&
        failed(checkStockOps(module, /*target=*/nullptr)))
      return failure();
  auto isErased = [&](Operation *user) {
    return erased.contains(module.getBody()->findAncestorOpInBlock(*user));
  };
  for (bool changed = true; std::exchange(changed, false);)
    for (auto function : module.getOps<FunctionOpInterface>())
      if (function.isPrivate() && copied.contains(function.getNameAttr()) &&
          llvm::all_of(users.getUsers(function), isErased))
        changed |= erased.insert(function);
  for (Operation *function : erased)
    function->erase();
  return success();
}

LogicalResult lane::outlineKernels(ModuleOp module,
                                   const CompileOptions &options,
                                   bool compilesHost) {
  llvm::SetVector<Operation *> hosts;
  module.walk([&](gpu::LaunchOp launch) {
    if (auto host = launch->getParentOfType<FunctionOpInterface>())
      hosts.insert(host);
  });
  for (Operation *host : hosts)
    answerQueries(host, options.request);
  DenseSet<Operation *> written;
  module.walk([&](gpu::LaunchFuncOp launch) { written.insert(launch); });
  OpPassManager passes(module.getOperationName());
  passes.addPass(createGpuLaunchSinkIndexComputationsPass());
  passes.addPass(createGpuKernelOutliningPass());
  if (!hosts.empty() && failed(runPasses(passes, module, options)))
    return failure();
  SymbolTableCollection symbols;
  module.walk([&](gpu::LaunchFuncOp launch) {
    if (Attribute target = findNearestTarget(launch);
        target && !written.contains(launch))
      symbols.lookupNearestSymbolFrom(launch, launch.getKernelModuleName())
          ->setDiscardableAttr(LaneDialect::kTargetAttrName, target);
  });
  return eraseHostCopies(module, compilesHost);
}
