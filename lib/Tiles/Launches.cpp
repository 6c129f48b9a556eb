//===- Launches.cpp - Gives launches what their kernels need --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/Launches.h"

#include "Support/Remarks.h"
#include "Tiles/HostMaps.h"
#include "Tiles/Notes.h"
#include "Tiles/Steps.h"

using namespace mlir;
using namespace mlir::lane;

LaunchTable::LaunchTable(Operation *host) {
  host->walk([&](gpu::LaunchFuncOp launch) {
    launches[{launch.getKernelModuleName(), launch.getKernelName()}].push_back(
        launch);
  });
}

ArrayRef<gpu::LaunchFuncOp> LaunchTable::lookup(Operation *kernel) const {
  Operation *module = kernel->getParentOp();
  StringRef name = SymbolTable::getSymbolAttrName();
  auto found = launches.find(
      {module ? module->getAttr(name) : nullptr, kernel->getAttr(name)});
  return found == launches.end() ? ArrayRef<gpu::LaunchFuncOp>()
                                 : found->second;
}

template <typename LaunchOp>
static void adjust(LaunchOp launch, unsigned bytes, unsigned threads) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  if (bytes != 0) {
    Value size = arith::ConstantIntOp::create(b, b.getI32Type(), bytes);
    if (Value old = launch.getDynamicSharedMemorySize())
      size = b.createOrFold<arith::MaxUIOp>(old, size);
    launch.getDynamicSharedMemorySizeMutable().assign(size);
  }
  if (threads != 0) {
    Value old = launch.getBlockSizeX();
    launch.getBlockSizeXMutable().set(b.createOrFold<arith::AddIOp>(
        old, arith::ConstantOp::create(
                 b, b.getIntegerAttr(old.getType(), threads))));
  }
}

void lane::adjustLaunches(Operation *kernels, Operation *host) {
  adjustLaunches(kernels, LaunchTable(host));
}

void lane::adjustLaunches(Operation *kernels, const LaunchTable &table) {
  kernels->walk([&](Operation *kernel) {
    if (!Kernel::isKernel(kernel))
      return;
    unsigned bytes = notes::kDynamicBytes.take(kernel),
             threads = notes::kLoaderThreads.take(kernel);
    bool isInternal = notes::kInternal.take(kernel);
    if (bytes == 0 && threads == 0 && !isInternal)
      return;
    if (auto launch = dyn_cast<gpu::LaunchOp>(kernel))
      return adjust(launch, bytes, threads);
    for (gpu::LaunchFuncOp launch : table.lookup(kernel)) {
      adjust(launch, bytes, threads);
      if (isInternal)
        prepareInternalLaunch(launch, cast<gpu::GPUFuncOp>(kernel));
    }
    if (isInternal || !table.lookup(kernel).empty())
      return;
    if (bytes != 0)
      emitNotice(kernel->getLoc(), Stage::Lower, "LaunchMemory")
          << "launch this kernel with " << bytes
          << " bytes of dynamic workgroup memory";
    if (threads != 0)
      emitNotice(kernel->getLoc(), Stage::Lower, "LaunchThreads")
          << "launch this kernel with " << threads
          << " more threads along x, for its loaders";
  });
}
