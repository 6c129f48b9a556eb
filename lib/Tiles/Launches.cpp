//===- Launches.cpp - Gives launches what their kernels need --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/HostMaps.h"
#include "Tiles/Notes.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::lane;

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
    bool isLaunched = false;
    host->walk([&](gpu::LaunchFuncOp launch) {
      if (launch.getKernelName() != SymbolTable::getSymbolName(kernel) ||
          launch.getKernelModuleName() !=
              SymbolTable::getSymbolName(kernel->getParentOp()))
        return;
      adjust(launch, bytes, threads);
      if (isInternal)
        prepareInternalLaunch(launch, cast<gpu::GPUFuncOp>(kernel));
      isLaunched = true;
    });
    if (isInternal)
      return;
    if (!isLaunched && bytes != 0)
      emitRemark(kernel->getLoc()) << "launch this kernel with " << bytes
                                   << " bytes of dynamic workgroup memory";
    if (!isLaunched && threads != 0)
      emitRemark(kernel->getLoc()) << "launch this kernel with " << threads
                                   << " more threads along x, for its loaders";
  });
}
