//===- Untile.cpp - From the tiles of ops back to the ops -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A schedule needs the whole op, to choose tiles that suit the chip. So this
// starts at what an iteration writes, and asks of each value on the way back
// for the whole of which it is the tile. The ops between are rebuilt on those.
//
//===----------------------------------------------------------------------===//

#include "Offload/Forall/Forall.h"
#include "Offload/Forall/Tiling.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
using Slice = OffsetSizeAndStrideOpInterface;
using Indices = SmallVector<OpFoldResult>;

constexpr StringLiteral kNoTile = "does not take the iteration's own tile",
                        kNoTiling = "is no linalg op on tiles",
                        kNoCover = "does not write one tile for each iteration";

namespace {
struct Window {
  Indices offsets, sizes, strides;
};

/// Whatever gives null or false here has noted an obstacle.
class Untiler {
public:
  Untiler(CodeBuilder &b, LoopLikeOpInterface loop)
      : b(b), loop(loop), tiling(b, loop) {}

  bool run();

  Obstacle obstacle;
  /// What replaces the results of the loop.
  SmallVector<Value> results;

private:
  std::nullptr_t refuse(Operation *op, StringRef reason) {
    obstacle = {op, reason};
    return nullptr;
  }
  bool fail(Operation *op, StringRef reason) {
    refuse(op, reason);
    return false;
  }
  Places findPlaces(Slice slice);
  Places findLoopPlaces(linalg::LinalgOp op, ArrayRef<OpOperand *> uses);
  bool takesEachCut(ArrayRef<Place> places);
  bool isAll(const Window &window, Value shaped);

  Value widen(Value tile, const Places &places);
  Value widenEmpty(tensor::EmptyOp op, const Places &places);
  bool widenWindow(Slice slice, const Places &places, Window &window,
                   Places &inSource);
  Value widenSlice(Slice slice, const Places &places);
  Value widenResult(linalg::LinalgOp op, OpResult result, const Places &places);
  Operation *widenOp(linalg::LinalgOp op, const Places &loops);
  bool widenBody(linalg::LinalgOp tile, linalg::LinalgOp whole,
                 const Places &loops);
  bool repeat(Value value, IRMapping &mapping);

  bool widenInsertion(tensor::ParallelInsertSliceOp op);
  bool widenUpdate(Operation *op);
  linalg::LinalgOp findUpdate(scf::ForOp steps);
  bool widenSteps(scf::ForOp steps);

  CodeBuilder &b;
  LoopLikeOpInterface loop;
  Tiling tiling;
  /// For each op, the whole ops for each way in which its loops are cut.
  DenseMap<Operation *, SmallVector<std::pair<Places, Operation *>, 1>> wholes;
};
} // namespace

/// What `value` starts as, if it is one that `loop` carries.
static Value findInit(LoopLikeOpInterface loop, Value value) {
  for (auto [own, init] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getInits()))
    if (own == value)
      return init;
  return {};
}

static bool isCut(Place place) { return place.cut; }

static llvm::SmallBitVector getDroppedDims(Slice slice) {
  return TypeSwitch<Operation *, llvm::SmallBitVector>(slice)
      .Case<tensor::ExtractSliceOp, memref::SubViewOp,
            tensor::ParallelInsertSliceOp>(
          [](auto op) { return op.getDroppedDims(); });
}

static SmallVector<int64_t> getShape(const Window &window,
                                     const llvm::SmallBitVector &dropped) {
  SmallVector<int64_t> shape;
  for (auto [dimension, size] : llvm::enumerate(window.sizes))
    if (!dropped[dimension])
      shape.push_back(getConstantIntValue(size).value_or(ShapedType::kDynamic));
  return shape;
}

/// Of each dimension of the tile.
Places Untiler::findPlaces(Slice slice) {
  Places places;
  llvm::SmallBitVector dropped = getDroppedDims(slice);
  for (auto [dimension, offset, size] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes()))
    if (!dropped[dimension])
      places.push_back(tiling.findPlace(offset, size));
  return places;
}

/// Of each loop of `op`, as the slices among `uses` say.
Places Untiler::findLoopPlaces(linalg::LinalgOp op,
                               ArrayRef<OpOperand *> uses) {
  Places loops(op.getNumLoops());
  for (OpOperand *use : uses) {
    Operation *slice = use->get().getDefiningOp();
    if (!isa_and_present<tensor::ExtractSliceOp, memref::SubViewOp>(slice))
      continue;
    for (auto [index, place] :
         llvm::zip_equal(op.getMatchingIndexingMap(use).getResults(),
                         findPlaces(cast<Slice>(slice))))
      if (auto own = dyn_cast<AffineDimExpr>(index); own && place.cut)
        loops[own.getPosition()] = place;
  }
  return loops;
}

bool Untiler::takesEachCut(ArrayRef<Place> places) {
  return llvm::all_of(tiling.cuts, [&](const Cut &cut) {
    return llvm::count(places, Place{&cut, 1}) == 1;
  });
}

bool Untiler::isAll(const Window &window, Value shaped) {
  return llvm::all_of(window.offsets, isZeroInteger) &&
         llvm::all_of(window.strides, isOneInteger) &&
         llvm::equal(window.sizes, tiling.sizes.getShape(shaped),
                     [&](OpFoldResult own, const Size &size) {
                       return tiling.sizes.of(own) == size;
                     });
}

Value Untiler::widen(Value tile, const Places &places) {
  bool isWhole = llvm::none_of(places, isCut);
  if (isWhole && loop.isDefinedOutsideOfLoop(tile))
    return tile;
  auto result = dyn_cast<OpResult>(tile);
  if (!result) {
    Value init = findInit(loop, tile);
    return init && isWhole
               ? init
               : refuse(loop, "has an op with an operand that is no tile");
  }
  return TypeSwitch<Operation *, Value>(result.getOwner())
      .Case([&](tensor::CastOp op) { return widen(op.getSource(), places); })
      .Case([&](memref::CastOp op) { return widen(op.getSource(), places); })
      .Case([&](tensor::EmptyOp op) { return widenEmpty(op, places); })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>(
          [&](auto op) { return widenSlice(op, places); })
      .Case(
          [&](linalg::LinalgOp op) { return widenResult(op, result, places); })
      .Default([&](Operation *op) { return refuse(op, kNoTiling); });
}

Value Untiler::widenEmpty(tensor::EmptyOp op, const Places &places) {
  Indices sizes;
  for (auto [size, place] : llvm::zip_equal(op.getMixedSizes(), places)) {
    AffineExpr whole = tiling.findWholeSize(size, place);
    if (!whole)
      return refuse(op, "does not have the size of the iteration's tile");
    sizes.push_back(tiling.build(whole));
  }
  return tensor::EmptyOp::create(b, sizes, op.getType().getElementType());
}

/// A slice either cuts a dimension itself, or its source is cut already.
bool Untiler::widenWindow(Slice slice, const Places &places, Window &window,
                          Places &inSource) {
  llvm::SmallBitVector dropped = getDroppedDims(slice);
  const Place *next = places.begin();
  for (auto [dimension, offset, size, stride] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes(),
                       slice.getMixedStrides())) {
    Place place = dropped[dimension] ? Place() : *next++;
    AffineExpr start = tiling.findWholeOffset(offset, place),
               count = tiling.findWholeSize(size, place),
               step = tiling.findWholeOffset(stride, {});
    inSource.push_back(start ? Place() : place);
    start = start ? start : tiling.findWholeOffset(offset, {});
    if (!start || !count || !step || (place.cut && step != 1))
      return fail(slice, kNoTile);
    window.offsets.push_back(tiling.build(start));
    window.sizes.push_back(tiling.build(count));
    window.strides.push_back(tiling.build(step));
  }
  return true;
}

Value Untiler::widenSlice(Slice slice, const Places &places) {
  Window window;
  Places inSource;
  if (!widenWindow(slice, places, window, inSource))
    return {};
  Value source = widen(slice->getOperand(0), inSource);
  llvm::SmallBitVector dropped = getDroppedDims(slice);
  if (!source || (dropped.none() && isAll(window, source)))
    return source;
  SmallVector<int64_t> shape = getShape(window, dropped);
  auto [offsets, sizes, strides] = window;
  if (auto type = dyn_cast<RankedTensorType>(source.getType()))
    return tensor::ExtractSliceOp::create(b, type.clone(shape), source, offsets,
                                          sizes, strides);
  return memref::SubViewOp::create(
      b,
      memref::SubViewOp::inferRankReducedResultType(
          shape, cast<MemRefType>(source.getType()), offsets, sizes, strides),
      source, offsets, sizes, strides);
}

Value Untiler::widenResult(linalg::LinalgOp op, OpResult result,
                           const Places &places) {
  Places loops(op.getNumLoops());
  for (auto [index, place] : llvm::zip_equal(
           op.getIndexingMapMatchingResult(result).getResults(), places)) {
    auto own = dyn_cast<AffineDimExpr>(index);
    if (place.cut && (!own || loops[own.getPosition()].cut))
      return refuse(op, kNoTile);
    if (place.cut)
      loops[own.getPosition()] = place;
  }
  Operation *whole = widenOp(op, loops);
  return whole ? whole->getResult(result.getResultNumber()) : Value();
}

/// Where the tile lies that `index` reaches, if at most one of its loops is cut
/// and it grows evenly with that.
static std::optional<Place> findPlace(AffineExpr index, const Places &loops) {
  Place found;
  for (auto [loop, place] : llvm::enumerate(loops)) {
    if (!place.cut || !index.isFunctionOfDim(loop))
      continue;
    AffineExpr own = getAffineDimExpr(loop, index.getContext());
    auto slope = dyn_cast<AffineConstantExpr>(simplifyAffineExpr(
        index.replace(own, own + 1) - index, loops.size(), 0));
    if (found.cut || !slope || slope.getValue() <= 0)
      return std::nullopt;
    found = {place.cut, place.scale * slope.getValue()};
  }
  return found;
}

Operation *Untiler::widenOp(linalg::LinalgOp op, const Places &loops) {
  for (const auto &[own, whole] : wholes[op])
    if (own == loops)
      return whole;
  SmallVector<Value> operands;
  for (OpOperand &use : op->getOpOperands()) {
    Places places;
    for (AffineExpr index : op.getMatchingIndexingMap(&use).getResults()) {
      std::optional<Place> place = findPlace(index, loops);
      if (!place)
        return refuse(op, kNoTile);
      places.push_back(*place);
    }
    if (!operands.emplace_back(widen(use.get(), places)))
      return nullptr;
  }
  auto whole = cast<linalg::LinalgOp>(b.clone(*op));
  whole->setOperands(operands);
  for (auto [result, init] :
       llvm::zip(whole->getResults(), whole.getDpsInits()))
    result.setType(init.getType());
  if (!widenBody(op, whole, loops))
    return nullptr;
  return wholes[op].emplace_back(loops, whole).second;
}

/// Computes a scalar of the iteration again, at the builder's place.
bool Untiler::repeat(Value value, IRMapping &mapping) {
  if (mapping.contains(value) || loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || isa<ShapedType>(value.getType()) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return repeat(operand, mapping); }))
    return false;
  b.clone(*op, mapping);
  return true;
}

/// An element's place in the whole tells its iteration, and its place in the
/// tile. Where the body adds those up again, they cancel.
bool Untiler::widenBody(linalg::LinalgOp tile, linalg::LinalgOp whole,
                        const Places &loops) {
  constexpr StringLiteral kUnknown =
      "depends on its iteration by more than the place of its tile";
  Region &body = whole->getRegion(0);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(tile->getRegions(), captured);
  SmallVector<linalg::IndexOp> reads;
  body.walk([&](linalg::IndexOp read) { reads.push_back(read); });

  // Each sum in the tile's body, with its copy.
  SmallVector<std::pair<affine::AffineApplyOp, Operation *>> sums;
  for (auto [op, copy] : llvm::zip_equal(*tile.getBlock(), body.front()))
    if (auto sum = dyn_cast<affine::AffineApplyOp>(op))
      sums.emplace_back(sum, &copy);

  Operation *start = &body.front().front();
  IRMapping mapping;
  for (auto [number, place] : llvm::enumerate(loops)) {
    auto own = llvm::filter_to_vector(
        reads, [&, at = number](auto read) { return read.getDim() == at; });
    const Cut *cut = place.cut;
    if (!cut)
      continue;
    CodeBuilder there(b.getLoc(), tile);
    Value operand;
    unsigned dimension = 0;
    // Tiles that overlap would give an element several iterations.
    if (failed(tile.mapIterationSpaceDimToOperandDim(number, operand,
                                                     dimension)) ||
        !tiling.isExact(
            tiling.sizes.buildMixed(there, tiling.sizes.of(operand, dimension)),
            place)) {
      if (!own.empty())
        return fail(tile, kUnknown);
      continue;
    }
    OpBuilder inner = OpBuilder::atBlockBegin(&body.front());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(whole);
    Indices operands = {
        linalg::IndexOp::create(inner, b.getLoc(), number).getResult(),
        tiling.build(cut->pitch), tiling.build(cut->first),
        tiling.build(cut->step)};
    AffineExpr index = b.getAffineDimExpr(0), pitch, first, step;
    bindSymbols(b.getContext(), pitch, first, step);
    auto compute = [&](AffineExpr expr) -> Value {
      return affine::makeComposedAffineApply(
          inner, b.getLoc(), AffineMap::get(1, 3, expr), operands);
    };
    mapping.map(cut->variable, compute(first + index.floorDiv(pitch) * step));
    Value within = compute(index - index.floorDiv(pitch) * pitch);
    for (linalg::IndexOp read : own)
      read.replaceAllUsesWith(within);
    for (auto read : tile.getBlock()->getOps<linalg::IndexOp>())
      for (auto [sum, copy] : sums)
        if (read.getDim() == number &&
            isSame(tiling.describe(sum.getResult()),
                   cut->number * cut->pitch +
                       tiling.describe(read.getResult())))
          copy->getResult(0).replaceAllUsesWith(cast<Value>(operands.front()));
  }

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(start);
  for (Value value : captured) {
    if (!repeat(value, mapping))
      return fail(tile, kUnknown);
    replaceAllUsesInRegionWith(value, mapping.lookupOrDefault(value), body);
  }
  return true;
}

bool Untiler::widenInsertion(tensor::ParallelInsertSliceOp op) {
  Places places = findPlaces(op), inDestination;
  Window window;
  if (!takesEachCut(places) ||
      !widenWindow(op, places, window, inDestination) ||
      llvm::any_of(inDestination, isCut))
    return fail(op, kNoCover);
  Value whole = widen(op.getSource(), places);
  if (!whole)
    return false;
  auto shared = cast<BlockArgument>(op.getDest());
  Value &result =
      results[shared.getArgNumber() - cast<scf::ForallOp>(*loop).getRank()];
  llvm::SmallBitVector dropped = op.getDroppedDims();
  if (dropped.none() && isAll(window, result)) {
    result = b.createOrFold<tensor::CastOp>(result.getType(), whole);
    return true;
  }
  Type part = op.getSourceType().clone(getShape(window, dropped));
  result = tensor::InsertSliceOp::create(
      b, b.createOrFold<tensor::CastOp>(part, whole), result, window.offsets,
      window.sizes, window.strides);
  return true;
}

/// No iteration may see what another writes, so each op on memrefs may finish
/// all its tiles before the next starts.
bool Untiler::widenUpdate(Operation *op) {
  auto update = dyn_cast<linalg::LinalgOp>(op);
  if (!update || !update.hasPureBufferSemantics() || !isa<scf::ForallOp>(loop))
    return fail(op, kNoTiling);
  Places loops = findLoopPlaces(update, update.getDpsInitOperand(0));
  if (!takesEachCut(loops))
    return fail(op, kNoCover);
  return widenOp(update, loops);
}

/// The op that updates all of the one tensor that `steps` carries, if nothing
/// else sees that. Upstream puts slices of the whole tensor around it.
linalg::LinalgOp Untiler::findUpdate(scf::ForOp steps) {
  if (steps.getNumResults() != 1 || steps.getUnsignedCmp())
    return {};
  SmallPtrSet<OpOperand *, 2> allowed;
  auto peel = [&](Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!isa_and_present<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op) ||
        !op->hasOneUse())
      return tensor;
    auto slice = cast<Slice>(op);
    OpOperand &all = op->getOpOperand(isa<tensor::InsertSliceOp>(op));
    if (all.get() != steps.getRegionIterArg(0) ||
        !isAll({slice.getMixedOffsets(), slice.getMixedSizes(),
                slice.getMixedStrides()},
               steps.getInitArgs()[0]))
      return tensor;
    allowed.insert(&all);
    return op->getOperand(0);
  };
  auto op = peel(steps.getYieldedValues()[0]).getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 ||
      op->getResult(0).getType() != steps.getType(0))
    return {};
  OpOperand *init = op.getDpsInitOperand(0);
  allowed.insert(init);
  Value old = peel(init->get());
  return old == steps.getRegionIterArg(0) &&
                 op.payloadUsesValueFromOperand(init) &&
                 llvm::all_of(
                     old.getUses(),
                     [&](OpOperand &use) { return allowed.contains(&use); })
             ? op
             : nullptr;
}

/// The terms keep their order if the loop cuts the op's first reduction. Narrow
/// floats would no longer be rounded after each step.
bool Untiler::widenSteps(scf::ForOp steps) {
  linalg::LinalgOp op = findUpdate(steps);
  if (!op || op.getNumReductionLoops() == 0)
    return fail(loop, kNoTiling);
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  Places loops = findLoopPlaces(op, op.getDpsInputOperands());
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(steps.getResult(0)));
  if (!takesEachCut(loops) || !loops[reductions.front()].cut ||
      (element && element.getWidth() < 32))
    return fail(loop, kNoTiling);
  Operation *whole = widenOp(op, loops);
  if (whole)
    results = {
        b.createOrFold<tensor::CastOp>(steps.getType(0), whole->getResult(0))};
  return whole;
}

bool Untiler::run() {
  results = llvm::to_vector_of<Value>(loop.getInits());
  Block &body = loop->getRegion(0).front();
  for (Operation &op : body.without_terminator()) {
    if (isMemoryEffectFree(&op))
      continue;
    if (!results.empty())
      return fail(&op, "has effects on memory");
    if (!widenUpdate(&op))
      return false;
  }
  if (auto steps = dyn_cast<scf::ForOp>(*loop))
    return widenSteps(steps);
  return llvm::all_of(
      cast<scf::ForallOp>(*loop).getTerminator().getYieldingOps(),
      [&](Operation &op) {
        auto insertion = dyn_cast<tensor::ParallelInsertSliceOp>(op);
        return insertion ? widenInsertion(insertion) : fail(&op, kNoTiling);
      });
}

/// Leaves only the scalars in the loop that change in it.
static void hoistScalars(LoopLikeOpInterface loop) {
  for (Operation &op : llvm::make_early_inc_range(
           loop->getRegion(0).front().without_terminator())) {
    if (isa<tensor::DimOp>(op) && isa<scf::ForallOp>(loop))
      if (Value init = findInit(loop, op.getOperand(0)))
        op.setOperand(0, init);
    if (isPure(&op) && op.getNumRegions() == 0 && !isa<tensor::ExtractOp>(op) &&
        llvm::none_of(op.getResultTypes(), llvm::IsaPred<ShapedType>) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return loop.isDefinedOutsideOfLoop(operand);
        }))
      op.moveBefore(loop);
  }
}

Obstacle offload::untile(LoopLikeOpInterface loop) {
  hoistScalars(loop);
  return replaceLoop(loop, [&](SmallVectorImpl<Value> &results) {
    CodeBuilder b(loop.getLoc(), loop);
    Untiler untiler(b, loop);
    if (untiler.run())
      results.assign(untiler.results);
    return untiler.obstacle;
  });
}
