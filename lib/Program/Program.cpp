//===- Program.cpp - Whole programs, with their host code -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/Program.h"

#include "Backend/InternalKernels.h"
#include "Backend/ToLLVM.h"
#include "Program/EntryPoints.h"
#include "Program/Launchers.h"
#include "Stock/Refusals.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;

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
  if (failed(outlineKernels(module, options, /*compilesHost=*/true)))
    return failure();
  llvm::erase_if(signatures, [symbols = SymbolTable(module)](const auto &own) {
    return !symbols.lookup(own.symbol);
  });
  if (!options.forSimulator) {
    shareLaunches(module);
    spreadInternalKernels(module);
  }
  addValueStorers(module, signatures);
  std::optional<std::vector<CompiledObject>> objects =
      compileKernels(module, options);
  if (!objects || failed(checkClusters(module, *objects)))
    return failure();
  TimingScope timer = startTimer(options, "Host code to LLVM IR");
  Program program = {translateHost(module, options.forSimulator, context),
                     launch::writeSignatures(signatures)};
  if (!program.host)
    return failure();
  program.usesAmd =
      !objects->empty() && objects->front().target.getVendor() == Vendor::AMD;
  return program;
}
