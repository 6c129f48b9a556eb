//===- Launchers.cpp - One function for equal launches --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/Launchers.h"

#include "Tiles/Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::lane;

constexpr size_t kManyLaunches = 16;

/// Whether the token that `launch` waits for can stand for its own. Both are
/// the same stream, but a join would record its event too early.
static bool staysOnStream(gpu::LaunchFuncOp launch) {
  return launch.getAsyncToken() && launch.getAsyncDependencies().size() == 1 &&
         llvm::all_of(launch->getUsers(), [](Operation *user) {
           auto next = dyn_cast<gpu::AsyncOpInterface>(user);
           return next
                      ? next.getAsyncDependencies().size() == 1 &&
                            isa<gpu::WaitOp>(user) != bool(next.getAsyncToken())
                      : isa<scf::YieldOp>(user);
         });
}

static func::FuncOp addLauncher(gpu::LaunchFuncOp launch,
                                SymbolTable &symbols) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch.getContext());
  auto launcher =
      func::FuncOp::create(b, "launch." + launch.getKernelName().str(),
                           b.getFunctionType(launch->getOperandTypes(), {}));
  launcher.setPrivate();
  launcher->setAttr("llvm.linkage",
                    b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));
  launcher->setAttr("no_inline", b.getUnitAttr());
  symbols.insert(launcher);
  b.setInsertionPointToStart(launcher.addEntryBlock());
  b.clone(*launch)->setOperands(launcher.getArguments());
  func::ReturnOp::create(b);
  return launcher;
}

void lane::shareLaunches(ModuleOp module) {
  SymbolTableCollection tables;
  // The attributes name the kernel, and tell which operands there are.
  DenseMap<std::pair<Attribute, Type>, func::FuncOp> launchers;
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    SmallVector<gpu::LaunchFuncOp> launches;
    function.walk([&](gpu::LaunchFuncOp launch) {
      if (staysOnStream(launch) &&
          tables.lookupSymbolIn(module, launch.getKernel())
              ->hasAttr(kInternalAttrName))
        launches.push_back(launch);
    });
    if (launches.size() < kManyLaunches)
      continue;
    for (gpu::LaunchFuncOp launch : launches) {
      OpBuilder b(launch);
      func::FuncOp &launcher =
          launchers[{launch->getAttrDictionary(),
                     b.getFunctionType(launch->getOperandTypes(), {})}];
      if (!launcher)
        launcher = addLauncher(launch, tables.getSymbolTable(module));
      func::CallOp::create(b, launch.getLoc(), launcher, launch->getOperands());
      launch->replaceAllUsesWith(launch.getAsyncDependencies());
      launch.erase();
    }
  }
}
