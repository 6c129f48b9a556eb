//===- Program.cpp - Whole programs, with their host code -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/Program.h"

#include "Backend/ToLLVM.h"
#include "Program/EntryPoints.h"
#include "Stock/Decompose.h"
#include "Stock/Refusals.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;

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
  llvm::StringMap<std::string> results = listResults(module);
  if (failed(offloadIfWanted(module, options)))
    return failure();
  std::optional<std::vector<launch::Signature>> entries =
      addEntryPoints(module, results);
  if (!entries)
    return failure();
  std::vector<launch::Signature> &signatures = *entries;
  if (failed(outlineKernels(module, options.request)) ||
      failed(eraseDeviceFunctions(module, signatures)))
    return failure();
  addValueStorers(module, signatures);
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
