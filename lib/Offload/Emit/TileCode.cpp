//===- TileCode.cpp - A formula's values as tiles -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/TileCode.h"

#include "Dialect/PeerStride.h"
#include "Offload/Emit/SmallIntegers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

Value offload::describe(KernelBuilder &b, const Access &access, Tiling tiling,
                        unsigned peers, unsigned peerStride) {
  Operation *op =
      TileSource(access, tiling.axes, tiling.places)
          .describe(b, tiling.sizes, peers == 1 ? Value() : b.index(peers));
  if (peers > 1 && peerStride > 1)
    op->setDiscardableAttr(kPeerStrideAttrName,
                           b.getI64IntegerAttr(peerStride));
  return op->getResult(0);
}

Tuple offload::locate(KernelBuilder &b, const Access &access, Tiling tiling,
                      ArrayRef<Value> place) {
  return TileSource(access, tiling.axes, tiling.places).locate(b, place);
}

Value offload::splat(KernelBuilder &b, Tiling tiling, TypedAttr element) {
  return AccSplatOp::create(b, tiling.getType(element.getType()),
                            arith::ConstantOp::create(b, element),
                            ValueRange());
}

/// Starts the region of `op`, which gets an element of each operand and their
/// place.
static SmallVector<Expression> enterElements(KernelBuilder &b, Operation *op) {
  Block *block = b.createBlock(&op->getRegion(0));
  SmallVector<Expression> arguments;
  for (Type type : op->getOperandTypes())
    arguments.emplace_back(
        b,
        block->addArgument(cast<AccType>(type).getElementType(), b.getLoc()));
  while (arguments.size() < op->getNumOperands() + 2)
    arguments.push_back(b.of(block->addArgument(b.getIndexType(), b.getLoc())));
  return arguments;
}

Value offload::mapElements(KernelBuilder &b, Tiling tiling, ValueRange operands,
                           function_ref<Value(ArrayRef<Expression>)> body) {
  auto op = AccMapOp::create(b, tiling.getType(b.getF32Type()), operands);
  OpBuilder::InsertionGuard guard(b);
  Value element = body(enterElements(b, op));
  YieldOp::create(b, element);
  op.getResult().setType(tiling.getType(element.getType()));
  return op;
}

TileFormula::TileFormula(const Fusion &fusion, ValueRange values, Tiling tiling,
                         bool (*fits)(Type))
    : tiling(tiling) {
  // What starts a sum is added after it.
  Tuple roots = values;
  for (Value value : fusion.getSlice(values))
    if (const Reduction *sum = fusion.findReduction(value.getDefiningOp()))
      llvm::append_range(roots, sum->getInits());
  for (Value value : fusion.getSlice(roots)) {
    isSpeculatable &= fusion.isSpeculatable(value);
    const Access *input = fusion.findInput(value);
    if (input && contains(fusion.getAxes(value), tiling.getAxes()) &&
        fits(value.getType()))
      spanning.push_back(input);
  }
}

Value TileFormula::compute(Point &outer, Value value, ValueRange operands,
                           Binder bind, Finisher finish, Axes inside) const {
  KernelBuilder &b = outer.b;
  return mapElements(b, tiling, operands, [&](ArrayRef<Expression> arguments) {
    // Past the edges, an element reads what the last one does.
    Tuple place = outer.place;
    Expression isInside = b.truth(true);
    for (auto [axis, size, own] :
         llvm::zip_equal(tiling.axes, tiling.sizes, arguments.take_back(2))) {
      Size whole = tiling.getSize(outer.fusion, axis);
      Expression index = own + place[axis], end = b.getSize(whole);
      place[axis] = index;
      if ((whole.isMultipleOf(size) && !(getAxes(axis) & tiling.spare)) ||
          (getAxes(axis) & inside))
        continue;
      isInside = (index < end) & isInside;
      // Neighbours stay neighbours, and can be loaded together.
      unsigned run = whole.isMultipleOf(2) ? 2 : 1;
      place[axis] =
          (index / run).apply<arith::MinUIOp>(end / run - 1) * run + own % run;
    }
    if (tiling.hasPlaces())
      tiling.places->unfold(b, place);
    auto computeInside = [&] {
      Point point(outer, tiling.getAxes(), place);
      for (auto [input, element] : llvm::zip_equal(
               spanning, arguments.drop_back(2).take_back(spanning.size())))
        point.bind(input->element, element);
      if (bind)
        bind(point, arguments);
      return Tuple{point.get(value)};
    };
    Value result =
        b.choose(isSpeculatable ? b.truth(true) : isInside, computeInside, [&] {
           return Tuple{
               arith::ConstantOp::create(b, b.getZeroAttr(value.getType()))};
         }).front();
    return finish ? finish(result, arguments.end()[-2], arguments.back())
                  : result;
  });
}

TileOperand::TileOperand(const Fusion &fusion, Value value, Tiling tiling,
                         bool overruns)
    : formula(fusion, value, tiling, fitsRing), value(value),
      direct(fusion.findInput(value) && !overruns) {}

unsigned TileOperand::getBytes() const {
  unsigned bytes = 0;
  for (const Access *input : formula.spanning)
    bytes += getElementBytes(*input) * llvm::product_of(formula.tiling.sizes);
  return bytes;
}

bool TileOperand::loadsAlong(int axis) const {
  return llvm::any_of(formula.spanning, [&](const Access *input) {
    return llvm::is_contained(input->axes, axis);
  });
}

Tuple TileOperand::describe(KernelBuilder &b, unsigned peers,
                            unsigned peerStride) const {
  return llvm::map_to_vector<2>(formula.spanning, [&](const Access *input) {
    return offload::describe(b, *input, formula.tiling, peers, peerStride);
  });
}

Tuple TileOperand::locate(KernelBuilder &b, ArrayRef<Value> place) const {
  Tuple indices;
  for (const Access *input : formula.spanning)
    indices.append(offload::locate(b, *input, formula.tiling, place));
  return indices;
}

Value TileOperand::get(Point &outer, ValueRange &tiles) const {
  return direct ? std::exchange(tiles, tiles.drop_front()).front()
                : toTile(outer.b, read(outer, tiles));
}

Value TileOperand::read(Point &outer, ValueRange &tiles) const {
  KernelBuilder &b = outer.b;
  Tiling tiling = formula.tiling;
  ValueRange own = tiles.take_front(formula.spanning.size());
  tiles = tiles.drop_front(own.size());
  Tuple operands = llvm::map_to_vector<2>(own, [&](Value tile) -> Value {
    return TileToAccOp::create(
        b, tiling.getType(cast<TileType>(tile.getType()).getElementType()),
        tile);
  });
  if (direct)
    return operands.front();
  if (operands.empty())
    operands.push_back(splat(b, tiling, b.getF32FloatAttr(0)));
  // Past the end of the sum, a function of the fill may not be zero.
  Size depth = tiling.getSize(outer.fusion, tiling.axes[1]);
  auto clear = [&](Value element, Expression, Expression k) -> Value {
    if (depth.isMultipleOf(tiling.sizes[1]))
      return element;
    Expression left = b.getSize(depth) - outer.place[tiling.axes[1]];
    return b.of(element).of(0).unless(k < left, element);
  };
  Value elements = formula.compute(outer, value, operands, nullptr, clear);
  if (b.target.getVendor() == Vendor::NVIDIA)
    convertSmallIntegersByBits(elements.getDefiningOp());
  return elements;
}

TileResults::TileResults(KernelBuilder &b, const Fusion &fusion,
                         ValueRange values, Tiling tiling, bool streams)
    : formula(fusion, values, tiling, fitsAccumulator) {
  for (const Access *input : formula.spanning)
    sources.push_back(describe(b, *input, tiling));
  if (streams)
    ring = RingOp::create(b, b.index(1), sources);
}

Tuple TileResults::load(Point &outer, ValueRange totals) const {
  KernelBuilder &b = outer.b;
  auto find = [&](const Access *input) {
    return locate(b, *input, formula.tiling, outer.place);
  };
  ValueRange tiles;
  if (ring) {
    Value stream = createStream(b, ring, b.index(1), [&](Expression) {
      Tuple indices;
      for (const Access *input : formula.spanning)
        indices.append(find(input));
      return indices;
    });
    tiles = RingWaitOp::create(b, stream).getTiles();
  }
  Tuple operands = totals;
  for (auto [number, input] : llvm::enumerate(formula.spanning)) {
    AccType type = formula.tiling.getType(input->getElementType());
    if (ring)
      operands.push_back(TileToAccOp::create(b, type, tiles[number]));
    else
      operands.push_back(
          AccLoadOp::create(b, type, sources[number], find(input)));
  }
  return operands;
}

SmallVector<const Access *> offload::listOutputs(const Fusion &fusion,
                                                 ValueRange omitted) {
  SmallVector<const Access *> outputs;
  for (const Access &output : fusion.outputs)
    if (!llvm::is_contained(omitted, output.element))
      outputs.push_back(&output);
  return outputs;
}

Epilogue::Epilogue(KernelBuilder &b, const Fusion &fusion, Tiling tiling,
                   bool streams, ValueRange omitted)
    : outputs(listOutputs(fusion, omitted)),
      results(b, fusion,
              llvm::map_to_vector(outputs, std::mem_fn(&Access::element)),
              tiling, streams) {
  for (const Access *output : outputs)
    targets.push_back(describe(b, *output, tiling));
}

void Epilogue::store(Point &outer, ValueRange totals,
                     TileFormula::Binder bind) const {
  Tuple operands = results.load(outer, totals);
  for (auto [output, target] : llvm::zip_equal(outputs, targets)) {
    Value tile =
        results.formula.compute(outer, output->element, operands, bind);
    AccStoreOp::create(
        outer.b, tile, target,
        locate(outer.b, *output, results.formula.tiling, outer.place));
  }
}

void offload::storeRows(Point &outer, int axis, ValueRange totals,
                        ArrayRef<const Access *> outputs,
                        TileFormula::Binder bind) {
  KernelBuilder &b = outer.b;
  auto op = AccForEachOp::create(b, totals);
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Expression> arguments = enterElements(b, op);
  Tuple place = outer.place;
  place[axis] = arguments.end()[-2] + place[axis];
  b.when(b.of(place[axis]) < b.getSize(outer.fusion.sizes[axis]), [&] {
    Point point(outer, getAxes(axis), place);
    bind(point, arguments);
    for (const Access *output : outputs)
      point.store(*output);
  });
  YieldOp::create(b);
}

Value offload::createStream(KernelBuilder &b, Value ring, Value steps,
                            function_ref<Tuple(Expression)> body) {
  auto op = RingStreamOp::create(b, steps, ring);
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op.getBody(), {}, b.getIndexType(), b.getLoc());
  YieldOp::create(b, body(b.of(block->getArgument(0))));
  return op;
}

Value offload::toTile(KernelBuilder &b, Value accumulator) {
  auto type = cast<AccType>(accumulator.getType());
  return AccToTileOp::create(
      b,
      TileType::get(b.getContext(), type.getShape(), type.getElementType(), {}),
      accumulator);
}

Value offload::multiply(KernelBuilder &b, Value lhs, Value rhs, Value sum,
                        bool transposes) {
  auto op = MmaOp::create(b, lhs, rhs, sum);
  if (transposes)
    op.setTransposeB(TransposeMode::TRANSPOSE);
  op.setTf32(b.allowsTf32 && op.getA().getType().getElementType().isF32());
  return op;
}

Expression offload::takeDigit(Expression &number, Expression base) {
  Expression narrow = number.toI32(), divisor = base.toI32();
  number = (narrow / divisor).toIndex();
  return (narrow % divisor).toIndex();
}
