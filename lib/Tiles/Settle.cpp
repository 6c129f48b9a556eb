//===- Settle.cpp - Makes the sizes of tiles static -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Interleave.h"
#include "Tiles/Flow.h"
#include "Tiles/Hoist.h"
#include "Tiles/Rules.h"
#include "Tiles/Steps.h"
#include "lanewise/Dialect/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::lane;

constexpr int64_t kMostStages = 16;

static Attribute fold(Operation *op, const DenseMap<Value, Attribute> &known) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return known.lookup(operand); });
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.size() != 1)
    return {};
  auto same = dyn_cast<Value>(results[0]);
  return same ? known.lookup(same) : cast<Attribute>(results[0]);
}

/// The value of an integer that follows from constants.
static std::optional<int64_t> evaluateConstant(Value result) {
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

/// Gives `use` the constant that it comes to, or 0 if it is none.
static int64_t makeConstant(OpOperand &use) {
  int64_t value = evaluateConstant(use.get()).value_or(0);
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), use.getOwner());
  use.set(arith::ConstantIndexOp::create(b, value));
  return value;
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

static Type settleDescriptor(DescriptorOpInterface op) {
  // A cast may have hidden the strides, to let one function take any layout.
  std::optional<Layout> layout = op.getType().getLayout();
  while (auto cast = op.getSource().getDefiningOp<memref::CastOp>()) {
    if (!memref::CastOp::canFoldIntoConsumerOp(cast))
      break;
    op.getSourceMutable().set(cast.getSource());
  }
  if (!layout)
    layout = hasScatteredLines(op) || getSliceBytes(op)
                 ? Layout::RowMajor
                 : getLayout(op.getSource().getType());
  if (!layout) {
    op.emitOpError()
        << "cannot tell the layout of " << op.getSource().getType()
        << "; write row_major or col_major in the descriptor's type";
    return {};
  }
  if (op.getPeers() &&
      !llvm::is_contained({1, 2, 4}, makeConstant(op.getPeersMutable()[0]))) {
    op.emitOpError("needs a constant 1, 2 or 4 for 'peers'");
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

/// The shape of the one result of `op`, which is a tile or an accumulator.
static FailureOr<SmallVector<int64_t>> settleShape(Operation *op) {
  if (isa<AccSplatOp, AccBroadcastOp>(op)) {
    FailureOr<SmallVector<int64_t>> shape =
        fillShape(op, cast<AccType>(op->getResult(0).getType()).getShape(),
                  op->getOperands().drop_front());
    op->eraseOperands(1, op->getNumOperands() - 1);
    return shape;
  }
  plan::Place shape = getShape(op->getOperand(isa<MmaOp>(op) ? 2 : 0));
  if (auto reduce = dyn_cast<AccReduceOp>(op))
    shape[reduce.getDim() == MatrixDim::N] = 1;
  if (isa<AccTransposeOp>(op))
    std::swap(shape[0], shape[1]);
  if (auto map = dyn_cast<AccMapOp>(op)) {
    for (auto [dim, written] : llvm::enumerate(map.getType().getShape())) {
      for (Value operand : map.getValues())
        shape[dim] = std::max(shape[dim], getShape(operand)[dim]);
      if (shape[dim] == 1 && ShapedType::isStatic(written))
        shape[dim] = written;
    }
  }
  return llvm::to_vector_of<int64_t>(shape);
}

static Type settleMatrix(Operation *op) {
  std::optional<SmallVector<int64_t>> shape = settleShape(op);
  if (!shape)
    return {};
  auto emitError = [&] { return op->emitOpError(); };
  Type element = getElementType(op->getResult(0));
  if (isa<AccToTileOp>(op))
    return TileType::getChecked(emitError, op->getContext(), ArrayRef(*shape),
                                element, std::optional<Layout>());
  return AccType::getChecked(emitError, op->getContext(), ArrayRef(*shape),
                             element);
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
  if (auto ring = dyn_cast<RingOp>(op))
    if (int64_t stages = makeConstant(ring.getStagesMutable());
        stages < 1 || stages > kMostStages)
      return ring.emitOpError()
             << "needs a constant number of stages, from 1 to " << kMostStages;
  SmallVector<Type> types;
  if (auto descriptor = dyn_cast<DescriptorOpInterface>(op))
    types = {settleDescriptor(descriptor)};
  else if (auto stream = dyn_cast<RingStreamOp>(op))
    types = {stream.getRing().getType()};
  else if (isa<RingOp, RingWaitOp>(op) &&
           failed(cast<InferTypeOpInterface>(op).inferReturnTypes(
               op->getContext(), op->getLoc(), op->getOperands(),
               op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
               op->getRegions(), types)))
    return failure();
  else if (types.empty() && op->getNumResults() == 1 && !isa<AccExtractOp>(op))
    types = {settleMatrix(op)};
  for (auto [result, type] : llvm::zip(op->getResults(), types))
    if (failed(refine(op, result, type)))
      return failure();
  return verify(op, /*verifyRecursively=*/false);
}

static LogicalResult settleTypes(const Kernel &kernel) {
  Flow flow(kernel);
  for (Operation *op : kernel.collect()) {
    bool isTileOp = isa<TileOpInterface>(op);
    for (OpOperand &use : op->getOpOperands()) {
      Type type = use.get().getType();
      if (!isa<LaneDialect>(type.getDialect()))
        continue;
      SmallVector<Value> targets = flow.getTargets(use);
      if (!isa_and_present<TileOpInterface>(flow.findOrigin(use.get())) ||
          (!isTileOp && (targets.empty() || !isa<AccType>(type))))
        return op->emitOpError()
               << "cannot take this " << type
               << "; it must come straight from a tile op, or for an "
                  "accumulator through scf ops";
      for (Value target : targets)
        if (failed(refine(op, target, type)))
          return failure();
    }
    if (isTileOp && failed(settleResults(op)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Simpler spellings
//===----------------------------------------------------------------------===//

/// Inlining gives a function's flags their values.
static void inlineIfDecided(scf::IfOp op) {
  std::optional<int64_t> condition = evaluateConstant(op.getCondition());
  if (!condition)
    return;
  IRRewriter rewriter(op);
  Block *taken = *condition ? op.thenBlock() : op.elseBlock();
  if (!taken)
    return op.erase();
  Operation *yield = taken->getTerminator();
  rewriter.inlineBlockBefore(taken, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

static void leaveLoops(DescriptorOpInterface op) {
  while (auto loop = op->getParentOfType<scf::ForOp>()) {
    if (loop->getParentOfType<gpu::LaunchOp>() !=
            op->getParentOfType<gpu::LaunchOp>() ||
        !llvm::all_of(op->getOperands(),
                      [&](Value operand) { return hoist(operand, loop); }))
      return;
    op->moveBefore(loop);
  }
}

static void inlineTurn(InTurnOp op) {
  IRRewriter rewriter(op);
  Operation *yield = op.getBody().front().getTerminator();
  tile::EnterTurnOp::create(rewriter, op.getLoc());
  rewriter.inlineBlockBefore(&op.getBody().front(), op);
  tile::LeaveTurnOp::create(rewriter, op.getLoc());
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// A map, before `op`, whose region has one arith op of that `name`.
static Value createMap(Operation *op, StringRef name, ValueRange values,
                       Type element, bool startsWithZero = false) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto map = AccMapOp::create(
      b,
      b.getType<AccType>(cast<AccType>(values[0].getType()).getShape(),
                         element),
      values);
  Block *body = b.createBlock(&map.getBody());
  SmallVector<Value> operands;
  if (startsWithZero)
    operands.push_back(arith::ConstantOp::create(b, b.getZeroAttr(element)));
  for (Value value : values)
    operands.push_back(body->addArgument(getElementType(value), b.getLoc()));
  body->addArguments({b.getIndexType(), b.getIndexType()},
                     {b.getLoc(), b.getLoc()});
  YieldOp::create(b, b.OpBuilder::create(b.getLoc(), b.getStringAttr(name),
                                         operands, element)
                         ->getResults());
  return map;
}

StringRef lane::getArithName(MMAElementwiseOp kind) {
  static constexpr StringLiteral names[] = {
      "arith.addf",     "arith.mulf",  "arith.subf",  "arith.maximumf",
      "arith.minimumf", "arith.divf",  "arith.addi",  "arith.muli",
      "arith.subi",     "arith.divsi", "arith.divui", "arith.negf",
      "arith.subi",     "arith.extf"};
  static_assert(std::size(names) == getMaxEnumValForMMAElementwiseOp() + 1);
  return names[unsigned(kind)];
}

static void rewriteAsMap(AccElementwiseOp op) {
  op.replaceAllUsesWith(createMap(op, getArithName(op.getKind()),
                                  op.getValues(), getElementType(op),
                                  op.getKind() == MMAElementwiseOp::NEGATES));
  op.erase();
}

/// Rounds first, so that a change of layout moves fewer bits. Then each use
/// gets a tile of its own, which can be where that use wants it. Multiplies
/// that take it alike as B want the same, and so share one.
static void simplify(AccToTileOp op) {
  if (getElementType(op.getValue()) != getElementType(op))
    op.getValueMutable().set(
        createMap(op, "arith.truncf", op.getValue(), getElementType(op)));
  OpBuilder builder(op);
  std::array<Value, 2> shared;
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    auto multiply = dyn_cast<MmaOp>(use.getOwner());
    Value own, &tile = multiply && &use == &multiply.getBMutable()
                           ? shared[multiply.getKDimension(1)]
                           : own;
    use.set(tile = tile ? tile : builder.clone(*op)->getResult(0));
  }
  op.erase();
}

LogicalResult lane::settleTiles(const Kernel &kernel) {
  llvm::for_each(kernel.collect<DescriptorOpInterface>(), leaveLoops);
  if (failed(checkTilePlaces(kernel)))
    return failure();
  kernel.getBody().walk(inlineIfDecided);
  llvm::for_each(kernel.collect<InTurnOp>(), inlineTurn);
  if (failed(settleTypes(kernel)) || failed(checkTileUses(kernel)))
    return failure();
  llvm::for_each(kernel.collect<AccElementwiseOp>(), rewriteAsMap);
  llvm::for_each(kernel.collect<AccToTileOp>(), simplify);
  return success();
}
