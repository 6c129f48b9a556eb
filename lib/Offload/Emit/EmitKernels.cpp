//===- EmitKernels.cpp - The pass lane-emit-kernels -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/KernelBuilder.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "Offload/Schedules/Fields.h"
#include "Offload/Schedules/Schedule.h"
#include <list>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

static LogicalResult emit(FusionOp op, std::list<KernelModule> &modules,
                          SymbolTable &symbols, Sizes &sizes) {
  if (!op.getSchedule() || !op.getTarget())
    return op.emitOpError("has no schedule; run lane-choose-schedules first");
  Target target = op.getTargetAttr().getTarget();
  auto kernels = llvm::find_if(
      modules, [&](const KernelModule &own) { return own.target == target; });
  KernelBuilder b(op,
                  kernels == modules.end()
                      ? modules.emplace_back(symbols, target)
                      : *kernels,
                  sizes);
  if (failed(checkFusion(op, sizes)))
    return failure();
  Fusion fusion = b.describe(op.getPart());
  if (llvm::Error error =
          findSchedule(op).emit(b, fusion, op.getScheduleAttr()))
    return refuseSchedule(b, std::move(error));
  op.erase();
  return success();
}

LogicalResult offload::emitKernels(ModuleOp module) {
  return forEachModule(module, [](ModuleOp own) -> LogicalResult {
    SymbolTable symbols(own);
    std::list<KernelModule> modules;
    for (func::FuncOp function : findPendingFunctions(own)) {
      Sizes sizes(function);
      for (auto op : collectHostOps<FusionOp>(function))
        if (failed(emit(op, modules, symbols, sizes)))
          return failure();
      simplify(function);
    }
    for (KernelModule &kernels : modules)
      kernels.finish();
    return success();
  });
}
