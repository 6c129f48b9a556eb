//===- Summary.cpp - What a call of a function costs ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Host/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

namespace {
/// Of the dearest path so far, with each loop taken once.
struct Tally {
  void add(Operation *op);
  void add(Region &region) {
    for (Operation &op : region.getOps())
      add(&op);
  }

  int64_t launches = 0, copies = 0, waits = 0, bytes = 0;
  bool isSized = true, repeats = false;
  /// Whether a kernel may still be running.
  bool isBusy = false;
};
} // namespace

void Tally::add(Operation *op) {
  if (isa<gpu::LaunchFuncOp, gpu::LaunchOp>(op)) {
    auto launch = dyn_cast<gpu::LaunchFuncOp>(op);
    copies += launch && launch.getKernelName().getValue().starts_with("copy_");
    ++launches;
    isBusy = true;
  } else if (isa<WorkspaceOp>(op)) {
    std::optional<int64_t> own = getConstantIntValue(op->getOperand(0));
    bytes += own.value_or(0);
    isSized &= own.has_value();
  } else if (op->getNumRegions() != 0) {
    Tally before = *this;
    for (Region &region : op->getRegions()) {
      Tally side = isa<LoopLikeOpInterface>(op) ? *this : before;
      side.add(region);
      for (int64_t Tally::*count :
           {&Tally::launches, &Tally::copies, &Tally::waits, &Tally::bytes})
        this->*count = std::max(this->*count, side.*count);
      isSized &= side.isSized;
      repeats |= side.repeats;
      isBusy |= side.isBusy;
    }
    repeats |= isa<LoopLikeOpInterface>(op) && launches != before.launches;
  } else if (isa<gpu::MemcpyOp>(op)) {
    ++copies;
    ++waits;
    isBusy = false;
  } else if (!isMemoryEffectFree(op) &&
             !isa<cf::AssertOp, DeviceConstantOp, DeviceGlobalOp,
                  memref::AllocOp>(op)) {
    waits += std::exchange(isBusy, false);
  }
}

std::string offload::summarize(func::FuncOp function) {
  Tally tally;
  tally.add(function.getBody());
  auto count = [](int64_t number, StringRef one, StringRef many) {
    return llvm::formatv("{0} {1}", number, number == 1 ? one : many).str();
  };
  return llvm::formatv(
      "summary of '{0}': {1}, {2}, {3} and {4}{5}", function.getName(),
      count(tally.launches, "launch", "launches"),
      tally.isSized ? count(tally.bytes, "byte", "bytes") + " of workspace"
                    : "a workspace whose bytes depend on the sizes",
      count(tally.copies, "copy", "copies"),
      count(tally.waits, "wait", "waits"),
      tally.repeats ? ", with each loop counted once" : "");
}
