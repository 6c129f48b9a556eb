//===- TileTypes.cpp - Settles and checks the types of tiles --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/TileTypes.h"

#include "lanewise/Dialect/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::lane;

Flow::Flow(const Kernel &kernel) : ops(kernel.collect()) {
  for (Operation *op : ops)
    if (auto branch = dyn_cast<RegionBranchOpInterface>(op))
      branch.getSuccessorOperandInputMapping(targets);
}

SmallVector<std::pair<OpOperand *, Value>>
Flow::getEdges(bool throughMultiplies) const {
  SmallVector<std::pair<OpOperand *, Value>> edges;
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands()) {
      if (!isa<AccType>(use.get().getType()))
        continue;
      if (throughMultiplies && isa<MmaOp, MmaWaitOp>(op))
        edges.emplace_back(&use, op->getResult(0));
      for (Value target : getTargets(use))
        edges.emplace_back(&use, target);
    }
  }
  return edges;
}

static Attribute fold(Operation *op, const DenseMap<Value, Attribute> &known) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return known.lookup(operand); });
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.size() != 1)
    return {};
  auto same = dyn_cast<Value>(results[0]);
  return same ? known.lookup(same) : cast<Attribute>(results[0]);
}

std::optional<int64_t> lane::evaluateConstant(Value result) {
  // A chain of ops may be deeper than the call stack.
  DenseMap<Value, Attribute> known;
  SmallVector<std::pair<Value, bool>> pending = {{result, false}};
  while (!pending.empty()) {
    auto [value, hasOperands] = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (hasOperands) {
      known[value] = fold(op, known);
    } else if (known.try_emplace(value).second && op &&
               op->getNumResults() == 1 && op->getNumRegions() == 0 &&
               isMemoryEffectFree(op)) {
      pending.emplace_back(value, true);
      for (Value operand : op->getOperands())
        pending.emplace_back(operand, false);
    }
  }
  if (auto number = dyn_cast_if_present<IntegerAttr>(known.lookup(result)))
    return number.getValue().getSExtValue();
  return std::nullopt;
}

static FailureOr<SmallVector<int64_t>>
fillShape(Operation *op, ArrayRef<int64_t> open, ValueRange sizes) {
  SmallVector<int64_t> shape(open);
  for (int64_t &size : shape) {
    if (ShapedType::isStatic(size))
      continue;
    std::optional<int64_t> value = evaluateConstant(sizes.front());
    if (!value || ShapedType::isDynamic(*value))
      return op->emitOpError(
          "has a size that is not a constant; compute it from constants "
          "and lane.target_is");
    size = *value;
    sizes = sizes.drop_front();
  }
  return shape;
}

static Type settleDescriptor(DescriptorOp op) {
  // A cast may have hidden the strides, to let one function take any layout.
  std::optional<Layout> layout = op.getType().getLayout();
  while (auto cast = op.getSource().getDefiningOp<memref::CastOp>()) {
    if (!memref::CastOp::canFoldIntoConsumerOp(cast))
      break;
    op.getSourceMutable().set(cast.getSource());
  }
  layout = layout ? layout : getLayout(op.getSource().getType());
  if (!layout) {
    op.emitOpError()
        << "cannot tell the layout of " << op.getSource().getType()
        << "; write row_major or col_major in the descriptor's type";
    return {};
  }
  std::optional<SmallVector<int64_t>> shape =
      fillShape(op, op.getType().getShape(), op.getSizes());
  op.getSizesMutable().clear();
  return shape
             ? DescriptorType::getChecked([&] { return op.emitOpError(); },
                                          op.getContext(), ArrayRef(*shape),
                                          op.getType().getElementType(), layout)
             : Type();
}

static Type settleAccumulator(Operation *op) {
  auto type = cast<AccType>(op->getResult(0).getType());
  std::optional<SmallVector<int64_t>> shape;
  if (isa<AccSplatOp, AccBroadcastOp>(op)) {
    shape = fillShape(op, type.getShape(), op->getOperands().drop_front());
    op->eraseOperands(1, op->getNumOperands() - 1);
  } else {
    Value like = isa<MmaOp>(op) ? op->getOperands().back() : op->getOperand(0);
    shape.emplace(cast<AccType>(like.getType()).getShape());
    if (auto reduce = dyn_cast<AccReduceOp>(op))
      (*shape)[reduce.getDim() == MatrixDim::N] = 1;
  }
  return shape ? AccType::getChecked([&] { return op->emitOpError(); },
                                     op->getContext(), ArrayRef(*shape),
                                     type.getElementType())
               : Type();
}

/// Gives `value` the settled `type`, unless what was written rules that out.
static LogicalResult refine(Operation *op, Value value, Type type) {
  if (!type)
    return failure();
  auto old = dyn_cast<AccType>(value.getType());
  if (old && failed(verifyCompatibleShape(old.getShape(),
                                          cast<AccType>(type).getShape())))
    return op->emitOpError()
           << "gives " << type << " where " << old << " is expected";
  value.setType(type);
  return success();
}

static LogicalResult settleResults(Operation *op) {
  SmallVector<Type> types;
  if (auto descriptor = dyn_cast<DescriptorOp>(op))
    types = {settleDescriptor(descriptor)};
  else if (isa<RingOp, RingWaitOp>(op))
    (void)cast<InferTypeOpInterface>(op).inferReturnTypes(
        op->getContext(), op->getLoc(), op->getOperands(),
        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
        op->getRegions(), types);
  else if (op->getNumResults() == 1)
    types = {settleAccumulator(op)};
  for (auto [result, type] : llvm::zip(op->getResults(), types))
    if (failed(refine(op, result, type)))
      return failure();
  return verify(op, /*verifyRecursively=*/false);
}

/// Whether any of `pending` is plainly made of the thread's number.
static bool followsThread(SmallVector<Value> pending, DenseSet<Value> &seen) {
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!seen.insert(value).second ||
        isa<LaneDialect>(value.getType().getDialect()))
      continue;
    if (getThreadDimension(value) ||
        isa_and_present<gpu::LaneIdOp, gpu::SubgroupIdOp, gpu::GlobalIdOp>(op))
      return true;
    if (op && !isa<CrossLaneOpInterface>(op))
      llvm::append_range(pending, op->getOperands());
  }
  return false;
}

static LogicalResult checkPlace(const Kernel &kernel, Operation *op,
                                DenseSet<Value> &seen) {
  for (Operation *outer = op; outer != kernel.getOp();
       outer = outer->getParentOp()) {
    if (isa<DescriptorOp, RingOp>(op) && isa<LoopLikeOpInterface>(outer))
      return op->emitOpError(
          "is in a loop; make it before, with a batch dimension for what "
          "varies");
    if (!outer->getParentRegion()->hasOneBlock())
      return op->emitOpError(
          "is in a region of several blocks; write its control flow in scf");
    if (followsThread(outer->getOperands(), seen))
      return op->emitOpError(
          "depends on the thread's number, but all threads must run a tile op "
          "together, with the same operands");
  }
  return success();
}

/// Reports a read of the result of a multiply that passes no wait at all.
static LogicalResult checkWaits(const Kernel &kernel, const Flow &flow) {
  SetVector<Value> inFlight;
  for (auto op : kernel.collect<MmaOp>())
    inFlight.insert(op);
  for (size_t next = 0; next < inFlight.size(); ++next) {
    for (OpOperand &use : inFlight[next].getUses()) {
      inFlight.insert_range(flow.getTargets(use));
      if (Operation *user = use.getOwner();
          isa<TileOpInterface>(user) && !isa<MmaOp, MmaWaitOp>(user))
        return user->emitOpError(
            "reads a multiply that may be in flight; pass it through "
            "lane.mma_wait first");
    }
  }
  return success();
}

LogicalResult lane::settleTileTypes(const Kernel &kernel) {
  Flow flow(kernel);
  DenseSet<Value> uniform;
  for (Operation *op : kernel.collect()) {
    bool isTileOp = isa<TileOpInterface>(op);
    for (OpOperand &use : op->getOpOperands()) {
      Type type = use.get().getType();
      if (!isa<LaneDialect>(type.getDialect()))
        continue;
      SmallVector<Value> targets = flow.getTargets(use);
      bool isKnown =
          isa_and_present<TileOpInterface>(use.get().getDefiningOp()) ||
          llvm::any_of(flow.getEdges(false),
                       [&](auto edge) { return edge.second == use.get(); });
      if (!isKnown || (!isTileOp && (targets.empty() || !isa<AccType>(type))))
        return op->emitOpError()
               << "cannot take this " << type
               << "; it must come straight from a tile op, or for an "
                  "accumulator through scf ops";
      for (Value target : targets)
        if (failed(refine(op, target, type)))
          return failure();
    }
    if (isTileOp &&
        (failed(checkPlace(kernel, op, uniform)) || failed(settleResults(op))))
      return failure();
  }
  return checkWaits(kernel, flow);
}
