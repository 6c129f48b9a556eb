//===- Limits.cpp - Checks ops against the wave and the block -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/LaneValues.h"
#include "Collectives/Stages.h"
#include "Support/ValueBuilder.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::lane;
using plan::LaneSet;

/// Values live in registers, and the code for them is fully unrolled.
constexpr size_t kMaxElements = 1024, kMaxSortedElements = 64;
constexpr unsigned kMaxElementBits = 1024;

static LogicalResult checkFitsWave(Operation *op, const Target &target,
                                   Cluster cluster, const Twine &what) {
  unsigned waveSize = target.getWaveSize();
  if (uint64_t(cluster.size) * cluster.stride <= waveSize)
    return success();
  SmallVector<unsigned> sizes;
  for (unsigned size = 1; size <= waveSize / cluster.stride; size *= 2)
    sizes.push_back(size);
  InFlightDiagnostic error = op->emitOpError()
                             << "has " << what << ' ' << cluster.size;
  if (cluster.stride != 1)
    error << " and stride " << cluster.stride;
  error << ", which is wider than the wave of " << target.str() << "; ";
  if (sizes.empty())
    return error << "the stride is at most " << waveSize;
  return error << "the sizes allowed are " << sizes;
}

static LogicalResult checkPermute(PermuteOp op, const Target &target) {
  unsigned waveSize = target.getWaveSize();
  if (auto table = dyn_cast<DenseI32ArrayAttr>(op.getSources()))
    if (failed(checkFitsWave(op, target, {unsigned(table.size()), 1},
                             "a table of length")))
      return failure();
  std::optional<SmallVector<int32_t>> sources = op.getSourceLanes(waveSize);
  if (!sources)
    return op.emitOpError()
           << "has a map that cannot be evaluated for every lane of "
           << target.str() << "; its divisors must be positive";
  Cluster cluster = op.getLaneCluster(waveSize);
  for (auto [lane, source] : llvm::enumerate(*sources))
    if (source >= 0 && ((source ^ lane) & ~cluster.getBits()))
      return op.emitOpError()
             << "makes lane " << lane << " read lane " << source
             << ", outside its cluster; widen or drop 'cluster'";
  return success();
}

static LogicalResult checkOperands(const Kernel &kernel, Operation *op,
                                   Cluster cluster) {
  size_t limit = isa<SortOp, TopKOp>(op) ? kMaxSortedElements : kMaxElements;
  for (Type type : op->getOperandTypes()) {
    Type element = getElementTypeOrSelf(type);
    if (countElements(type) > limit)
      return op->emitOpError()
             << "has a value of " << type << "; a lane can hold at most "
             << limit << " elements of it";
    if (element.isInteger() &&
        element.getIntOrFloatBitWidth() > kMaxElementBits)
      return op->emitOpError()
             << "has a value of " << type << "; integers have at most "
             << kMaxElementBits << " bits here";
  }
  if (auto topK = dyn_cast<TopKOp>(op); topK && topK.getK() > cluster.size)
    return op->emitOpError()
           << "asks for " << topK.getK() << " keys, but its cluster has only "
           << cluster.size << " lanes to receive them";
  if (auto scatter = dyn_cast<ReduceScatterOp>(op);
      scatter && countElements(scatter.getValue().getType()) > cluster.size)
    return op->emitOpError()
           << "has " << countElements(scatter.getValue().getType())
           << " elements, but its cluster has only " << cluster.size
           << " lanes to receive them";
  auto shuffle = dyn_cast<ShuffleOp>(op);
  std::optional<int64_t> offset =
      shuffle ? getConstantIntValue(shuffle.getOffset()) : std::nullopt;
  if (offset && shuffle.getMode() != ShuffleMode::IDX &&
      uint64_t(*offset) >= kernel.getWaveSize())
    return op->emitOpError()
           << "has the offset " << *offset << "; on "
           << kernel.getTarget().str() << " it runs from 0 to "
           << kernel.getWaveSize() - 1;
  return success();
}

static bool cutsCluster(LaneSet lanes, Cluster cluster, unsigned waveSize) {
  return plan::lanesWhere(waveSize, [&](unsigned lane) {
    return plan::contains(lanes, lane) !=
           plan::contains(lanes, cluster.getLane(lane, 0));
  });
}

/// The lanes that reach `op`, if each branch on the way is known in every lane.
static std::optional<LaneSet> findReachingLanes(const Kernel &kernel,
                                                Operation *op) {
  LaneSet lanes = plan::allLanes(kernel.getWaveSize());
  for (; op != kernel.getOp(); op = op->getParentOp()) {
    if (!op->getBlock()->isEntryBlock())
      return std::nullopt;
    if (op->getParentOp() == kernel.getOp())
      break;
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    if (!branch)
      return std::nullopt;
    bool outcome = op->getBlock() == branch.thenBlock();
    LaneSet taking = findLanesWhere(kernel, branch.getCondition(), outcome);
    if (taking & findLanesWhere(kernel, branch.getCondition(), !outcome))
      return std::nullopt;
    lanes &= taking;
  }
  return lanes;
}

static LogicalResult checkWhoTakesPart(const Kernel &kernel,
                                       CrossLaneOpInterface op,
                                       std::optional<LaneSet> reaching) {
  unsigned waveSize = kernel.getWaveSize();
  if (op.getPartial() && kernel.getTarget().getVendor() == Vendor::Generic)
    return op->emitOpError("is 'partial', which the generic target cannot "
                           "express; name a chip, or let all lanes take part");
  if (op.getPartial() || !reaching)
    return success();
  Cluster cluster = op.getLaneCluster(waveSize);
  StringRef advice =
      isa<ShuffleOp, ReduceOp, ScanOp, ArgReduceOp, BallotOp, AnyOp, AllOp,
          MatchOp>(op)
          ? "; add 'partial' if only some lanes take part"
          : "; this op has no 'partial' form, so all its lanes must take part";
  if (cutsCluster(*reaching, cluster, waveSize))
    return op->emitOpError()
           << "needs all " << cluster.size
           << " lanes of a cluster, but a branch lets only some reach it"
           << advice;
  unsigned rest = kernel.getNumThreads() % waveSize;
  if (rest != 0 && !op.getWorkgroup() &&
      cutsCluster(*reaching & plan::allLanes(rest), cluster, waveSize))
    return op->emitOpError()
           << "needs all " << cluster.size
           << " lanes of a cluster, but a block of " << kernel.getNumThreads()
           << " threads leaves " << rest << " in its last subgroup on "
           << kernel.getTarget().str() << advice;
  return success();
}

LogicalResult lane::checkLimits(const Kernel &kernel) {
  const Target &target = kernel.getTarget();
  DenseMap<Block *, std::optional<LaneSet>> reaching;
  bool anyFailed = false;
  for (auto op : kernel.collect<CrossLaneOpInterface>()) {
    Cluster cluster = op.getLaneCluster(target.getWaveSize());
    auto [entry, isNew] = reaching.try_emplace(op->getBlock());
    if (isNew)
      entry->second = findReachingLanes(kernel, op);
    auto permute = dyn_cast<PermuteOp>(*op);
    anyFailed |=
        (permute && failed(checkPermute(permute, target))) ||
        failed(checkFitsWave(op, target, cluster, "a cluster of size")) ||
        failed(checkOperands(kernel, op, cluster)) ||
        failed(checkWhoTakesPart(kernel, op, entry->second));
  }
  return failure(anyFailed);
}
