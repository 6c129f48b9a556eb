//===- LowerKernel.cpp - Lowers the cross-lane ops of one kernel ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/LowerKernel.h"

#include "Collectives/Expand.h"
#include "Collectives/Sites.h"
#include "Collectives/Stages.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::lane;

/// Whether the lowering of `op` needs to see the branches that lead to it.
static bool followsBranches(CrossLaneOpInterface op, const Target &target) {
  return needsConvergence(op, target) ||
         (op.getPartial() && target.has(Feature::Shfl));
}

static CallerUse getCallerUse(Operation *op, const Target &target) {
  unsigned waveSize = target.getWaveSize();
  if (isa<TileOpInterface, PeerGatherOp>(op))
    return CallerUse::Correctness;
  if (auto collective = dyn_cast<CrossLaneOpInterface>(op)) {
    if (collective.getPartial() || needsConvergence(op, target))
      return CallerUse::Correctness;
    // These are faster with a known block, or with a constant member mask.
    bool hasOwnMask = target.has(Feature::Shfl) &&
                      collective.getLaneCluster(waveSize).size < waveSize;
    return collective.getWorkgroup() || hasOwnMask ? CallerUse::Speed
                                                   : CallerUse::None;
  }
  auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
  bool spansWave =
      shuffle && getConstantIntValue(shuffle.getWidth()) == waveSize;
  return isStockCrossLaneOp(op) && !spansWave ? CallerUse::Correctness
                                              : CallerUse::None;
}

CallerUse lane::findCallerUse(const Kernel &kernel) {
  CallerUse use = CallerUse::None;
  for (Operation *op : kernel.collect())
    use = std::max(use, getCallerUse(op, kernel.getTarget()));
  return use;
}

static LogicalResult prepareControlFlow(const Kernel &kernel) {
  Uniformity uniformity(kernel);
  bool isHidden = false, converges = false;
  for (auto op : kernel.collect<CrossLaneOpInterface>()) {
    Agreement needed =
        op.getWorkgroup() ? Agreement::Workgroup : Agreement::Subgroup;
    if (!followsBranches(op, kernel.getTarget()) ||
        uniformity.ofControl(op) <= needed)
      continue;
    converges |= needsConvergence(op, kernel.getTarget());
    for (Operation *inner = op; inner != kernel.getOp();
         inner = inner->getParentOp())
      isHidden |= !inner->getBlock()->isEntryBlock() ||
                  inner->getName().getDialectNamespace() == "affine";
  }
  if (isHidden && failed(structureControlFlow(kernel)))
    return failure();
  return converges ? convergeOps(kernel) : success();
}

/// Lets ops assume what the analysis proves.
static void strengthen(const Kernel &kernel) {
  Uniformity uniformity(kernel);
  unsigned waveSize = kernel.getWaveSize(), threads = kernel.getNumThreads();
  for (auto op : kernel.collect<CrossLaneOpInterface>()) {
    if (auto shuffle = dyn_cast<ShuffleOp>(*op);
        shuffle && uniformity.ofValue(shuffle.getOffset()) != Agreement::None)
      shuffle.setUniform(true);
    if (op.getPartial() && uniformity.isConverged(op) && threads != 0 &&
        threads % op.getLaneCluster(waveSize).getSpan() == 0)
      op->removeAttr("partial");
  }
}

/// Erases unused arithmetic, and leaves one of each constant, and one lane id,
/// at the start of the kernel.
static void tidy(const Kernel &kernel) {
  SmallVector<Operation *> ops = kernel.collect();
  Block &entry = kernel.getBody().front();
  DenseMap<Attribute, Operation *> leaders;
  for (Operation *op : llvm::reverse(ops)) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op) &&
        isMemoryEffectFree(op)) {
      op->erase();
      continue;
    }
    auto constant = dyn_cast<arith::ConstantOp>(op);
    if (!constant && !isa<gpu::LaneIdOp>(op))
      continue;
    Operation *&leader = leaders[constant ? Attribute(constant.getValue())
                                          : op->getAttrDictionary()];
    if (leader) {
      op->replaceAllUsesWith(leader);
      op->erase();
    } else {
      leader = op;
    }
    leader->moveBefore(&entry, entry.begin());
  }
}

LogicalResult lane::lowerKernel(const Kernel &kernel, const Printer &printer,
                                std::vector<Trace> *traces) {
  if (failed(checkLimits(kernel)) || failed(importStockOps(kernel)) ||
      failed(prepareControlFlow(kernel)))
    return failure();
  strengthen(kernel);
  findStaticMaps(kernel);
  if (failed(expandOps(kernel, printer, traces)))
    return failure();
  resolveSubgroupQueries(kernel);
  tidy(kernel);
  printer.guard(kernel);
  numberSites(kernel.getOp());
  return success();
}
