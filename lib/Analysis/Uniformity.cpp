//===- Uniformity.cpp - Which lanes agree on a value or a branch ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Everything starts as agreed by the workgroup, and is lowered until nothing
// changes. Ops that the analysis does not know agree on nothing.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Uniformity.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;

Uniformity::Uniformity(const Kernel &kernel) : kernel(kernel) {
  Operation *root = kernel.getOp();
  ArrayRef<BlockArgument> own = kernel.getBody().getArguments();
  if (auto launch = dyn_cast<gpu::LaunchOp>(root)) {
    own = launch.getPrivateAttributions();
    gpu::KernelDim3 ids = launch.getThreadIds();
    for (auto [dimension, id] :
         llvm::enumerate(std::array{ids.x, ids.y, ids.z}))
      raise(id, ofThreadId(Dimension(dimension), 1));
  } else if (kernel.isEntry()) {
    auto function = dyn_cast<gpu::GPUFuncOp>(root);
    own = function ? function.getPrivateAttributions()
                   : ArrayRef<BlockArgument>();
  }
  for (Value argument : own)
    raise(argument, Agreement::None);

  SmallVector<Operation *> ops = kernel.collect();
  changed = true;
  while (std::exchange(changed, false)) {
    visitBlocks(kernel.getBody());
    for (Operation *op : ops) {
      if (op->getNumRegions() != 0 && !isa<CrossLaneOpInterface>(op)) {
        visitRegions(op);
        continue;
      }
      Agreement agreement = ofResults(op);
      for (Value result : op->getResults())
        raise(result, agreement);
    }
  }
}

Agreement Uniformity::join(ValueRange range) const {
  Agreement agreement = Agreement::Workgroup;
  for (Value value : range)
    agreement = std::max(agreement, ofValue(value));
  return agreement;
}

void Uniformity::raise(Value value, Agreement agreement) {
  if (agreement <= ofValue(value))
    return;
  values[value] = agreement;
  changed = true;
}

void Uniformity::raise(ValueRange targets, ValueRange sources,
                       Agreement floor) {
  for (auto [target, source] : llvm::zip(targets, sources))
    raise(target, std::max(floor, ofValue(source)));
}

/// For the thread id in `dimension`, divided by `divisor`.
Agreement Uniformity::ofThreadId(Dimension dimension, int64_t divisor) const {
  const auto &sizes = kernel.getBlockSize();
  if (!sizes)
    return Agreement::None;
  int64_t inner = 1, size = (*sizes)[unsigned(dimension)],
          wave = kernel.getWaveSize();
  if (divisor >= size)
    return Agreement::Workgroup;
  for (unsigned number = 0; number < unsigned(dimension); ++number)
    inner *= (*sizes)[number];
  bool wraps = inner * size < kernel.getNumThreads();
  return inner * divisor % wave == 0 && (!wraps || inner * size % wave == 0)
             ? Agreement::Subgroup
             : Agreement::None;
}

/// What `op` divides its first operand by, or 0.
static int64_t getDivisor(Operation *op) {
  if (!isa<arith::DivUIOp, arith::DivSIOp, arith::ShRUIOp, arith::ShRSIOp>(op))
    return 0;
  int64_t amount = getConstantIntValue(op->getOperand(1)).value_or(-1);
  if (isa<arith::DivUIOp, arith::DivSIOp>(op))
    return amount > 0 && amount <= Kernel::kMaxThreads ? amount : 0;
  return amount >= 0 && amount < 16 ? int64_t(1) << amount : 0;
}

/// Whether all lanes read the same one, if they agree on the other operands.
static bool readsOneLane(CrossLaneOpInterface op, unsigned waveSize) {
  if (op.getPartial() || op.getLaneCluster(waveSize).size != waveSize)
    return false;
  if (auto shuffle = dyn_cast<ShuffleOp>(*op))
    return shuffle.getMode() == ShuffleMode::IDX;
  std::optional<SmallVector<int32_t>> sources;
  if (auto permute = dyn_cast<PermuteOp>(*op))
    sources = permute.getSourceLanes(waveSize);
  return sources && sources->front() >= 0 && llvm::all_equal(*sources);
}

Agreement Uniformity::ofResults(Operation *op) const {
  if (op->getNumResults() == 0)
    return Agreement::Workgroup;
  if (std::optional<Dimension> dimension = getThreadDimension(op->getResult(0)))
    return ofThreadId(*dimension, 1);
  if (int64_t divisor = getDivisor(op))
    if (std::optional<Dimension> dimension =
            getThreadDimension(op->getOperand(0)))
      return ofThreadId(*dimension, divisor);
  if (isa<gpu::SubgroupIdOp>(op))
    return Agreement::Subgroup;
  if (auto collective = dyn_cast<CrossLaneOpInterface>(op)) {
    unsigned waveSize = kernel.getWaveSize();
    if (readsOneLane(collective, waveSize))
      return std::max(Agreement::Subgroup,
                      join(op->getOperands().drop_front()));
    if (!isa<ReduceOp, ArgReduceOp, BallotOp, AnyOp, AllOp>(op) ||
        collective.getLaneCluster(waveSize).size != waveSize)
      return Agreement::None;
    return collective.getWorkgroup() ? Agreement::Workgroup
                                     : Agreement::Subgroup;
  }
  if (isa<gpu::BlockIdOp, gpu::BlockDimOp, gpu::GridDimOp, gpu::NumSubgroupsOp,
          gpu::SubgroupSizeOp, gpu::DynamicSharedMemoryOp>(op))
    return Agreement::Workgroup;
  // Other dialects have ops, such as a special register, that look as harmless.
  bool isPlain = llvm::is_contained(
      {"arith", "math", "index", "affine", "vector", "memref"},
      op->getName().getDialectNamespace());
  if (isPlain &&
      (isMemoryEffectFree(op) ||
       isa<memref::LoadOp, vector::LoadOp, vector::TransferReadOp>(op)))
    return join(op->getOperands());
  return Agreement::None;
}

void Uniformity::visitBlocks(Region &region) {
  if (region.empty() || region.hasOneBlock())
    return;
  Agreement agreement = Agreement::Workgroup;
  for (Block &block : region)
    if (block.getNumSuccessors() != 0)
      agreement = std::max(agreement, join(block.back().getOperands()));
  jumps[&region] = agreement;
  // Lanes that leave a loop in different iterations disagree on all it made.
  for (Block &block : llvm::drop_begin(region)) {
    for (Value argument : block.getArguments())
      raise(argument, agreement);
    for (Operation &op : block)
      for (Value result : op.getResults())
        raise(result, agreement);
  }
}

void Uniformity::visitRegions(Operation *op) {
  Agreement branch = Agreement::None;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    branch = join({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    raise(loop.getInductionVar(), branch);
    raise(loop.getRegionIterArgs(), loop.getInitArgs());
    raise(loop.getRegionIterArgs(), loop.getYieldedValues());
    raise(loop.getResults(), loop.getRegionIterArgs(), branch);
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    scf::ConditionOp condition = loop.getConditionOp();
    branch = ofValue(condition.getCondition());
    raise(loop.getBeforeArguments(), loop.getInits());
    raise(loop.getBeforeArguments(), loop.getYieldOp().getOperands());
    raise(loop.getAfterArguments(), condition.getArgs());
    raise(loop.getResults(), condition.getArgs(), branch);
  } else {
    bool isStructured =
        isa<RegionBranchOpInterface>(op) &&
        !isa<scf::ParallelOp, scf::ForallOp, gpu::WarpExecuteOnLane0Op>(op);
    branch = isStructured ? join(op->getOperands()) : Agreement::None;
    Agreement flowing = branch;
    for (Region &region : op->getRegions()) {
      visitBlocks(region);
      for (Block &block : region)
        if (!block.empty())
          flowing = std::max({flowing, join(block.back().getOperands()),
                              jumps.lookup(&region)});
    }
    for (Region &region : op->getRegions())
      for (Value argument : region.getArguments())
        raise(argument, flowing);
    for (Value result : op->getResults())
      raise(result, flowing);
  }
  branches[op] = branch;
}

Agreement Uniformity::ofBranch(Block *block) const {
  return std::max(branches.lookup(block->getParentOp()),
                  block->isEntryBlock() ? Agreement::Workgroup
                                        : jumps.lookup(block->getParent()));
}

Agreement Uniformity::ofControl(Operation *op) const {
  Agreement agreement = Agreement::Workgroup;
  for (; op != kernel.getOp(); op = op->getParentOp())
    agreement = std::max(agreement, ofBranch(op->getBlock()));
  return agreement;
}
