//===- Disguises.cpp - Scans, top-k and scatters in other words -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Reductions.h"
#include "Offload/Analysis/Subscripts.h"
#include "Offload/Fuse/Parts.h"
#include "Offload/Prepare/Steps.h"
#include "lanewise/Dialect/LaneOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// A sort of which only slices of the start are used.
static void findTopK(Sizes &sizes, TensorSortOp op) {
  uint64_t along = op.getDimension();
  int64_t count = 0;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice || slice.isDynamicOffset(along) || slice.isDynamicSize(along) ||
        slice.getStaticStrides()[along] != 1)
      return;
    count = std::max(count,
                     slice.getStaticOffset(along) + slice.getStaticSize(along));
  }
  CodeBuilder b(op.getLoc(), op);
  Tuple outputs;
  for (Value result : op.getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    Shape shape = sizes.getShape(result);
    shape[along] = count;
    SmallVector<int64_t> numbers(type.getShape());
    numbers[along] = count;
    outputs.push_back(b.createOrFold<tensor::CastOp>(
        type.clone(numbers),
        createEmpty(b, sizes, shape, type.getElementType())));
  }
  auto top = TensorTopKOp::create(b, along, op.getInputs(), outputs);
  top.getRegion().takeBody(op.getRegion());
  top->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  op->replaceAllUsesWith(top);
  op.erase();
}

/// A scatter whose indices were flattened gets their shape back. Only there
/// does it show that an index counts along a dimension.
static void unflatten(Sizes &sizes, TensorScatterOp op) {
  Tuple sources = llvm::map_to_vector<2>(op.getIndices(), peelReshapes);
  if (op.getBatchRank() != 1 || op.getMask() ||
      !llvm::all_of(sources, [&](Value own) {
        auto type = dyn_cast<RankedTensorType>(own.getType());
        return type && type.getRank() > 1 &&
               sizes.getShape(own) == sizes.getShape(sources.front());
      }))
    return;
  Shape batch = sizes.getShape(sources.front());
  RankedTensorType old = op.getUpdates().getType();
  SmallVector<int64_t> numbers = getStaticShape(batch);
  if (old.isDynamicDim(0) != llvm::any_of(numbers, ShapedType::isDynamic))
    return;
  SmallVector<ReassociationIndices> groups(1);
  llvm::append_range(groups[0], llvm::seq<int64_t>(batch.size()));
  CodeBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> all = sizes.buildMixed(b, batch);
  for (int64_t dimension : llvm::seq<int64_t>(1, old.getRank())) {
    groups.push_back({int64_t(all.size())});
    numbers.push_back(old.getDimSize(dimension));
    all.push_back(
        tensor::getMixedSize(b, b.getLoc(), op.getUpdates(), dimension));
  }
  op.getUpdatesMutable().assign(tensor::ExpandShapeOp::create(
      b, old.clone(numbers), op.getUpdates(), groups, all));
  op.getIndicesMutable().assign(sources);
}

/// The constant in all elements of `tensor`, if any.
static Attribute findConstant(Value tensor) {
  if (auto spread = tensor.getDefiningOp<linalg::LinalgOp>();
      spread && !findFiller(spread) && spread.getNumDpsInputs() == 1 &&
      spread.getNumReductionLoops() == 0 && spread->getNumResults() == 1 &&
      spread.getMatchingIndexingMap(spread.getDpsInitOperand(0))
          .isPermutation() &&
      spread.getBlock()->front().getOperands() ==
          ValueRange(spread.getBlock()->getArgument(0)) &&
      llvm::hasSingleElement(*spread.getBlock()))
    return findConstant(spread.getDpsInputs()[0]);
  Value element = findSplat(tensor);
  element = element ? element : tensor;
  if (auto read = element.getDefiningOp<tensor::ExtractOp>())
    return findConstant(read.getTensor());
  Attribute value;
  matchPattern(element, m_Constant(&value));
  auto all = dyn_cast_if_present<SplatElementsAttr>(value);
  return all ? all.getSplatValue<Attribute>() : value;
}

/// Whether combining `number` with itself gives it again.
static bool isSteady(CodeBuilder &b, Kind kind, TypedAttr number) {
  Block scratch;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(&scratch);
  Value own = arith::ConstantOp::create(b, number);
  Operation *twice = combine(b, kind, own, own).getDefiningOp();
  SmallVector<OpFoldResult> folded;
  bool isSame =
      twice == own.getDefiningOp() ||
      (succeeded(twice->fold(folded)) && folded.size() == 1 &&
       (folded[0] == OpFoldResult(own) || folded[0] == OpFoldResult(number)));
  scratch.dropAllReferences();
  return isSame;
}

/// A window that reaches, from each element, just past all before or after it.
static void findScan(Sizes &sizes, linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || op.getNumDpsInputs() == 0 ||
      op.hasDynamicShape())
    return;
  auto pad = op.getDpsInputs()[0].getDefiningOp<tensor::PadOp>();
  Block &body = *op.getBlock();
  Value next = body.back().getOperand(0);
  std::optional<Kind> kind = findKind(next.getDefiningOp());
  if (!pad || !pad.getConstantPaddingValue() || !kind ||
      body.getOperations().size() != 2 ||
      pad.getSourceType() != op->getResult(0).getType() ||
      findTerm(next, body.getArguments().back()) != body.getArgument(0))
    return;
  AffineMap from = op.getIndexingMapsArray().front(),
            to = op.getIndexingMapsArray().back();
  SmallVector<int64_t, 4> loops = op.getStaticLoopRanges();
  SmallVector<AffineExpr> steps;
  for (auto [loop, count] : llvm::enumerate(loops))
    steps.push_back(count == 1 ? getAffineConstantExpr(0, op.getContext())
                               : getAffineDimExpr(loop, op.getContext()));
  std::optional<int64_t> along;
  unsigned taps = 0;
  for (auto [loop, count] : llvm::enumerate(loops))
    taps += count != 1 && !to.isFunctionOfDim(loop);
  for (auto [dimension, size, low, high] :
       llvm::enumerate(pad.getSourceType().getShape(), pad.getStaticLow(),
                       pad.getStaticHigh())) {
    AffineExpr shift =
        simplifyAffineExpr((from.getResult(dimension) - to.getResult(dimension))
                               .replaceDims(steps),
                           loops.size(), 0);
    if (shift == 0 && low == 0 && high == 0)
      continue;
    auto tap = dyn_cast<AffineDimExpr>(shift);
    if (along || !tap || to.isFunctionOfDim(tap.getPosition()) ||
        loops[tap.getPosition()] != size || std::min(low, high) != 0 ||
        std::max(low, high) != size - 1)
      return;
    along = dimension;
  }
  CodeBuilder b(op.getLoc(), op);
  auto start =
      dyn_cast_if_present<TypedAttr>(findConstant(op.getDpsInits()[0]));
  if (!along || taps != 1 || !to.isProjectedPermutation() || !start ||
      start != findConstant(pad.getConstantPaddingValue()) ||
      !isSteady(b, *kind, start))
    return;
  Shape rest = sizes.getShape(pad.getSource());
  rest.erase(rest.begin() + *along);
  Value first = arith::ConstantOp::create(b, start),
        starts = linalg::FillOp::create(
                     b, first, createEmpty(b, sizes, rest, start.getType()))
                     .getResult(0);
  auto scan = TensorScanOp::create(b, *along, pad.getSource(), op.getDpsInits(),
                                   starts, /*exclusive=*/false,
                                   /*reverse=*/pad.getStaticLow()[*along] == 0);
  Block *combiner =
      b.createBlock(&scan.getRegion(), {}, {start.getType(), start.getType()},
                    {b.getLoc(), b.getLoc()});
  YieldOp::create(
      b, combine(b, *kind, combiner->getArgument(0), combiner->getArgument(1)));
  op->replaceAllUsesWith(scan);
  op.erase();
}

void offload::removeDisguises(func::FuncOp function) {
  for (Operation *op : collectHostOps(function)) {
    Sizes sizes;
    if (auto sort = dyn_cast<TensorSortOp>(op))
      findTopK(sizes, sort);
    else if (auto scatter = dyn_cast<TensorScatterOp>(op))
      unflatten(sizes, scatter);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      findScan(sizes, structured);
  }
}
