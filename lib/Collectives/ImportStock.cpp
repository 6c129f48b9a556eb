//===- ImportStock.cpp - Upstream's cross-lane ops as lane ops ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's ops make no promise that a cluster is complete, so most become
// `partial`. That word is dropped again wherever the subgroup is provably full.
//
//===----------------------------------------------------------------------===//

#include "Collectives/Moves.h"
#include "Collectives/Stages.h"
#include "lanewise/Dialect/UpstreamEnums.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

bool lane::isStockCrossLaneOp(Operation *op) {
  return isa<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp,
             gpu::SubgroupReduceOp, gpu::AllReduceOp>(op);
}

static LogicalResult checkWidth(ValueBuilder &b, Operation *op, StringRef what,
                                int64_t width) {
  if (width >= 1 && width <= b.getWaveSize())
    return success();
  return op->emitOpError() << "has " << what << ' ' << width
                           << ", but the wave of " << b.getTarget().str()
                           << " holds 1 to " << b.getWaveSize() << " lanes";
}

/// A shuffle in which the first `width` lanes are present; 0 if it is unknown.
static Value createShuffle(ValueBuilder &b, ShuffleMode mode, Value value,
                           Value offset, unsigned width) {
  bool isCluster = llvm::isPowerOf2_32(width);
  // Only on NVIDIA does it matter that later clusters may be incomplete.
  bool partial = !isCluster ||
                 (width < b.getWaveSize() && b.getTarget().has(Feature::Shfl));
  return ShuffleOp::create(
             b, mode, value, offset, /*uniform=*/false,
             isCluster ? ClusterAttr::get(b.getContext(), width, 1) : nullptr,
             partial)
      .getResult();
}

static Tuple import(ValueBuilder &b, gpu::ShuffleOp op) {
  std::optional<int64_t> width = getConstantIntValue(op.getWidth());
  if (width && failed(checkWidth(b, op, "the width", *width)))
    return {};
  ShuffleMode mode = fromUpstream(op.getMode());
  Value source = getShuffleSource(b, mode, b.laneId(), op.getOffset());
  Value valid =
      b.make<AndIOp>(b.compare(Predicate::ult, source, op.getWidth()),
                     b.compare(Predicate::ult, b.laneId(), op.getWidth()));
  return {
      createShuffle(b, mode, op.getValue(), op.getOffset(), width.value_or(0)),
      valid};
}

static Tuple import(ValueBuilder &b, gpu::RotateOp op) {
  if (failed(checkWidth(b, op, "the width", op.getWidth())))
    return {};
  Value source = b.make<AddIOp>(b.laneId(), op.getOffset());
  return {
      createShuffle(b, ShuffleMode::IDX, op.getValue(), source, op.getWidth()),
      b.compare(Predicate::ult, b.laneId(), op.getWidth())};
}

static Tuple import(ValueBuilder &b, gpu::SubgroupBroadcastOp op) {
  Type element = getElementTypeOrSelf(op.getType());
  auto vector = dyn_cast<VectorType>(op.getType());
  if (!element.isIntOrIndexOrFloat() ||
      (isa<ShapedType>(op.getType()) && (!vector || vector.isScalable()))) {
    op.emitOpError() << "cannot move a " << op.getType()
                     << "; use an integer, float, index or a vector of them";
    return {};
  }
  Value lane = op.getLane();
  if (!lane) {
    Value present =
        BallotOp::create(b, b.boolean(true), nullptr, /*partial=*/true);
    lane = b.lowestBit(b.resize(present, b.getMaskType()));
  }
  return {ShuffleOp::create(b, ShuffleMode::IDX, op.getSrc(), lane,
                            /*uniform=*/true, nullptr, /*partial=*/true)
              .getResult()};
}

static Tuple import(ValueBuilder &b, gpu::SubgroupReduceOp op) {
  ClusterAttr cluster;
  if (std::optional<uint32_t> size = op.getClusterSize()) {
    if (failed(checkWidth(b, op, "a cluster that spans",
                          int64_t(*size) * op.getClusterStride())))
      return {};
    cluster = ClusterAttr::get(b.getContext(), *size, op.getClusterStride());
  }
  // `uniform` leaves only a short last subgroup to fear.
  bool isFull = op.getUniform() && b.getKernel().hasOnlyFullSubgroups();
  Value bits = op.getValue();
  if (getElementTypeOrSelf(bits).isInteger())
    bits = b.toBits(bits);
  auto reduce = ReduceOp::create(
      b, cast<AllReduceOperationAttr>(fromUpstream(op.getOpAttr())), bits,
      cluster, /*workgroup=*/false, !isFull);
  return {b.fromBits(reduce.getResult(0), op.getType())};
}

static Tuple import(ValueBuilder &b, gpu::AllReduceOp op) {
  if (!op.getBody().empty() && !op.getBody().hasOneBlock()) {
    op.emitOpError("has a region of several blocks; write it as one, with "
                   "arith.select or scf.if");
    return {};
  }
  AllReduceOperationAttr kind;
  Value value = op.getValue();
  if (op.getOpAttr()) {
    kind = cast<AllReduceOperationAttr>(fromUpstream(op.getOpAttr()));
    value = value.getType().isInteger() ? b.toBits(value) : value;
  }
  auto reduce = ReduceOp::create(b, kind, value, nullptr, /*workgroup=*/true,
                                 !op.getUniform());
  if (kind)
    return {b.fromBits(reduce.getResult(0), op.getType())};
  reduce.getCombiner().takeBody(op.getBody());
  Operation *yield = reduce.getCombiner().front().getTerminator();
  b.setInsertionPoint(yield);
  YieldOp::create(b, yield->getOperands());
  yield->erase();
  return succeeded(reduce.verifyRegions()) ? Tuple(reduce.getResults())
                                           : Tuple();
}

LogicalResult lane::importStockOps(const Kernel &kernel) {
  bool anyFailed = false;
  for (Operation *op :
       llvm::filter_to_vector(kernel.collect(), isStockCrossLaneOp)) {
    ValueBuilder builder(kernel, op);
    builder.setLoc(markImported(op));
    Tuple results =
        TypeSwitch<Operation *, Tuple>(op)
            .Case<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp,
                  gpu::SubgroupReduceOp, gpu::AllReduceOp>(
                [&](auto stock) { return import(builder, stock); });
    anyFailed |= results.empty();
    if (results.empty())
      continue;
    op->replaceAllUsesWith(results);
    op->erase();
  }
  return failure(anyFailed);
}
