//===- Scatters.cpp - Fusions for scatters --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Updates that cannot meet are one map. Otherwise their places are sorted, so
// that those of one element form a *run*, in their order. The last of a run
// then stores its total, which a scan gives. No atomic is needed, so the
// result repeats bit for bit, and a long run costs no more than many short
// ones.

#include "Offload/Analysis/Fusion.h"
#include "Offload/Analysis/Reductions.h"
#include "Offload/Fuse/TensorOps.h"
#include "Offload/Offload.h"
#include "Offload/Schedules/Schedule.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

constexpr StringLiteral kOutside =
    "an index must lie within the tensor that is scattered into";

OpenScatter offload::openScatter(Editor &editor, TensorScatterOp op) {
  CodeBuilder b(op.getLoc(), op);
  auto build = [&](ArrayRef<Subscript> place) {
    ArrayRef<Subscript> batch = place.take_front(op.getBatchRank());
    Subscripts target(op.getType().getRank() - (place.size() - batch.size()));
    llvm::append_range(target, place.drop_front(batch.size()));
    for (auto [dimension, indices] :
         llvm::zip_equal(op.getDimensions(), op.getIndices()))
      target[dimension] =
          target[dimension] +
          Subscript(Expression(b, createRead(b, indices, batch)).toIndex());
    Value mask = op.getMask() ? createRead(b, op.getMask(), batch) : Value();
    WriteOp write =
        createWrite(b, createRead(b, op.getUpdates(), place), 0, target);
    if (mask)
      write.getMaskMutable().assign(mask);
  };
  FusionOp fusion = createFusion(b, editor.sizes, getMapSchedule().name,
                                 editor.sizes.getShape(op.getUpdates()),
                                 op.getOutput(), build);
  fusion.setLines({getLine(op)});
  op.replaceAllUsesWith(fusion.getResult(0));
  op->setOperands({});
  op->remove();
  return {fusion, op};
}

namespace {
class Scatter {
public:
  Scatter(Editor &editor, const OpenScatter &open);
  void close();

private:
  /// A place in the sorted updates.
  struct Step {
    /// The subscripts of `outer`, then the position; and those of `inner`.
    Subscripts sorted, rest;
    DenseMap<Value, Subscript> known{0};
  };

  void checkPlaces();
  Value combine(Value old, Value update) {
    return cloneRegion(b, source.getRegion(), {old, update}).front();
  }
  FusionOp create(ArrayRef<int> further, ValueRange outputs,
                  function_ref<void(Step &)> body);
  void setBatch(Step &step, Expression number);
  void sortPlaces();
  Value readUpdate(Step step);
  Expression differs(const Step &step, int64_t shift);
  void store(const Step &step, Value condition,
             function_ref<Value(Value)> update);
  FusionOp applyByScan(std::optional<Kind> kind);
  FusionOp applyInTurn();

  Editor &editor;
  Sizes &sizes;
  FusionOp op;
  TensorScatterOp source;
  CodeBuilder b;
  WriteOp write;
  Value output;
  Subscripts target;
  std::unique_ptr<Fusion> fusion;
  /// The axes that are a subscript by themselves keep their updates apart. The
  /// indices vary along `outer`, and not along `inner`. The rest are the batch.
  SmallVector<int> outer, inner, batch;
  /// The dimensions of the other subscripts, which make up a key.
  SmallVector<unsigned> keyed;
  /// The sizes of `outer`, and then the number of updates that may meet.
  Shape shape;
  /// The number of keys, which is also the key of an update that is masked.
  Size range;
  Value keys, origins;
};
} // namespace

Scatter::Scatter(Editor &editor, const OpenScatter &open)
    : editor(editor), sizes(editor.sizes), op(open.fusion),
      source(open.source.get()), b(op.getLoc(), op),
      write(op.findWrites(0).front()), output(op.getOutputs().front()) {
  checkPlaces();
  fusion = std::make_unique<Fusion>(op.getPart(), sizes);
  Axes apart = 0, varied = fusion->getAxes(write.getMask());
  for (auto [dimension, subscript] : llvm::enumerate(target)) {
    if (int axis = fusion->findAxis(subscript.getValue()); axis != kNoAxis) {
      apart |= getAxes(axis);
    } else if (subscript != 0) {
      varied |= fusion->getAxes(subscript.getValue());
      keyed.push_back(dimension);
      range = range * sizes.of(output, dimension);
    }
  }
  outer = listAxes(apart & varied);
  inner = listAxes(apart & ~varied);
  batch = listAxes(fusion->getAllAxes() & ~apart);
  for (int axis : outer)
    shape.push_back(fusion->sizes[axis]);
  shape.push_back(fusion->getSize(getAxes(batch)));
}

/// Leaves each subscript 0, an axis, or one value that has been checked.
void Scatter::checkPlaces() {
  DenseMap<Value, Subscript> simpler;
  for (Value index : write.getIndices())
    simpler[index] = Subscript::of(index);
  target = substitute(getSubscripts(write), simpler);
  CodeBuilder there(write.getLoc(), write);
  Expression isEmpty = b.truth(false);
  for (auto axis : op.getPart().getOps<AxisOp>())
    isEmpty = (b.of(axis.getSize()) == 0) | isEmpty;
  for (auto [dimension, subscript] : llvm::enumerate(target)) {
    Expression size = sizes.build(b, sizes.of(output, dimension));
    Value lone = subscript.getValue();
    auto axis = lone ? lone.getDefiningOp<AxisOp>() : nullptr;
    bool isIndexed = llvm::is_contained(source.getDimensions(), dimension);
    if (subscript == 0 || (axis && !(isIndexed && write.getMask()))) {
      Expression fits = size + 1 > (axis ? b.of(axis.getSize()) : b.index(1));
      if (fits = fits | isEmpty; !matchPattern(Value(fits), m_One()))
        cf::AssertOp::create(b, fits, kOutside);
      continue;
    }
    Expression index = there.of(subscript.build(there));
    if (write.getMask())
      index = there.index(0).unless(there.of(write.getMask()), index);
    OpBuilder::InsertionGuard guard(there);
    auto checked = scf::ExecuteRegionOp::create(there, b.getIndexType());
    there.createBlock(&checked.getRegion());
    cf::AssertOp::create(there, index < size, kOutside);
    scf::YieldOp::create(there, Value(index));
    subscript = Subscript(checked.getResult(0));
  }
  setSubscripts(write, target);
}

/// A fusion over the sorted updates, and over the axes `further`.
FusionOp Scatter::create(ArrayRef<int> further, ValueRange outputs,
                         function_ref<void(Step &)> body) {
  Shape all = shape;
  for (int axis : further)
    all.push_back(axis == kNoAxis ? shape.back() : fusion->sizes[axis]);
  FusionOp fresh = createFusion(
      b, sizes, getMapSchedule().name, all, outputs,
      [&](ArrayRef<Subscript> at) {
        Step step = {Subscripts(at.drop_back(further.size())),
                     Subscripts(at.take_back(further.size()))};
        for (auto [axis, own] : llvm::zip(outer, step.sorted))
          step.known[fusion->indices[axis]] = own;
        for (auto [axis, own] : llvm::zip_equal(further, step.rest))
          if (axis != kNoAxis)
            step.known[fusion->indices[axis]] = own;
        body(step);
      });
  eraseUnused(fresh.getPart());
  fresh.setLines(op.getLines());
  return fresh;
}

void Scatter::setBatch(Step &step, Expression number) {
  for (int axis : llvm::reverse(batch)) {
    Expression size =
        b.of(fusion->indices[axis].getDefiningOp<AxisOp>().getSize());
    step.known[fusion->indices[axis]] =
        Subscript(axis == batch.front() ? number : number % size);
    number = number / size;
  }
}

void Scatter::sortPlaces() {
  unsigned bits = 32;
  if (std::optional<int64_t> count = range.getConstant())
    bits = std::max(llvm::bit_width(uint64_t(*count)), 1);
  else
    cf::AssertOp::create(b, sizes.build(b, range) < UINT32_MAX,
                         "a scatter with dynamic sizes may choose among at "
                         "most 2^32 - 2 places");
  Type stored = b.getIntegerType(bits > 32 ? 64 : 32);
  FusionOp sort = create(
      kNoAxis,
      {createEmpty(b, sizes, shape, stored),
       createEmpty(b, sizes, shape, b.getI32Type())},
      [&](Step &step) {
        Value axis = step.rest[0].getValue();
        for (int own : inner)
          step.known[fusion->indices[own]] = 0;
        setBatch(step, b.of(axis));
        IRMapping own = cloneFormula(b, op.getPart(), step.known);
        Expression key = b.index(0);
        for (unsigned dimension : keyed)
          key = key * sizes.build(b, sizes.of(output, dimension)) +
                own.lookup(target[dimension].getValue());
        if (Value mask = write.getMask())
          key = sizes.build(b, range).unless(b.of(own.lookupOrDefault(mask)),
                                             key);
        fuse::RankOp rank =
            createRank(b, Value(key.resize(b.getIntegerType(bits))), axis,
                       step.sorted.back().getValue());
        createWrite(b, b.of(rank.getKey()).resize(stored), 0, step.sorted)
            .setWhole(true);
        createWrite(b, b.of(rank.getOrigin()).toI32(), 1, step.sorted)
            .setWhole(true);
      });
  keys = sort.getResult(0);
  origins = sort.getResult(1);
}

Value Scatter::readUpdate(Step step) {
  setBatch(step, b.of(createRead(b, origins, step.sorted)).toIndex());
  return cloneFormula(b, op.getPart(), step.known)
      .lookupOrDefault(write.getElement());
}

/// Whether the update that lies `shift` further is of another run.
Expression Scatter::differs(const Step &step, int64_t shift) {
  Subscripts beside = step.sorted;
  Expression own = b.of(beside.back().getValue()), other = own + shift,
             exists = other < sizes.build(b, shape.back());
  beside.back() = Subscript(own.unless(exists, other));
  Expression key = b.of(createRead(b, keys, step.sorted));
  return (key != createRead(b, keys, beside)) | !exists;
}

void Scatter::store(const Step &step, Value condition,
                    function_ref<Value(Value)> update) {
  Expression key = b.of(createRead(b, keys, step.sorted)).toIndex();
  if (write.getMask())
    condition = (key != sizes.build(b, range)) & condition;
  Subscripts place = substitute(target, step.known);
  for (unsigned dimension : llvm::reverse(keyed)) {
    Expression size = sizes.build(b, sizes.of(output, dimension));
    place[dimension] = Subscript(dimension == keyed.front() ? key : key % size);
    key = key / size;
  }
  Value old = createRead(b, output, place, condition);
  createWrite(b, update(old), 0, place).getMaskMutable().assign(condition);
}

/// With no `kind`, only the last update counts.
FusionOp Scatter::applyByScan(std::optional<Kind> kind) {
  return create(inner, output, [&](Step &step) {
    Value update = readUpdate(step);
    if (!kind)
      return store(step, differs(step, 1),
                   [&](Value old) { return combine(old, update); });
    Type element = update.getType(), wide = widenFloat(element);
    Tuple terms = {convertTo(b, update, wide), differs(step, -1)};
    Value total =
        createRunning(
            b, terms, step.sorted.back().getValue(),
            [&](ValueRange x) {
              Expression both = b.of(offload::combine(b, *kind, x[0], x[2]));
              return Tuple{both.unless(b.of(x[3]), x[2]), b.of(x[1]) | x[3]};
            })
            .getResult(0);
    store(step, differs(step, 1), [&](Value old) {
      return convertTo(
          b, offload::combine(b, *kind, convertTo(b, old, wide), total),
          element);
    });
  });
}

/// The first of each run walks it.
FusionOp Scatter::applyInTurn() {
  emitFallback(op.getLoc(), Stage::Offload, "SerialScatter")
      << "one thread applies all updates of an element in turn, as the region "
         "is of no kind that may be regrouped";
  Shape all = shape;
  for (int axis : inner)
    all.push_back(fusion->sizes[axis]);
  Value updates =
      create(inner, createEmpty(b, sizes, all, getElementTypeOrSelf(output)),
             [&](Step &step) {
               Subscripts place = step.sorted;
               place.append(step.rest);
               createWrite(b, readUpdate(step), 0, place).setWhole(true);
             })
          .getResult(0);
  return create(inner, output, [&](Step &step) {
    Expression isFirst = differs(step, -1),
               count = sizes.build(b, shape.back());
    Value key = createRead(b, keys, step.sorted);
    Tuple place;
    for (const Subscript &own : llvm::concat<Subscript>(step.sorted, step.rest))
      place.push_back(own.build(b));
    Value &position = place[outer.size()];
    auto takeStep = [&](Tuple &x) -> Value {
      position = x[1];
      x[0] = combine(x[0], tensor::ExtractOp::create(b, updates, place));
      Expression next = b.of(x[1] = b.of(x[1]) + 1), exists = next < count;
      position = b.of(position).unless(exists, next);
      return (b.of(tensor::ExtractOp::create(
                  b, keys, ValueRange(place).take_front(shape.size()))) ==
              key) &
             exists;
    };
    store(step, isFirst, [&](Value old) {
      return b.choose(
          isFirst,
          [&] { return Tuple{b.repeat({old, position}, takeStep)[0]}; },
          [&] { return Tuple{old}; })[0];
    });
  });
}

void Scatter::close() {
  Attribute request = source->getDiscardableAttr(kScheduleAttrName);
  if (source.getUnique() || batch.empty() || shape.back() == 0) {
    b.setInsertionPoint(write);
    write.getElementMutable().assign(combine(
        createRead(b, output, target, write.getMask()), write.getElement()));
    op.setRequestAttr(request);
    return eraseUnused(op.getPart());
  }
  sortPlaces();
  Region &region = source.getRegion();
  std::optional<Kind> kind = findKind(region);
  FusionOp last = kind || region.getArgument(0).use_empty() ? applyByScan(kind)
                                                            : applyInTurn();
  last.setRequestAttr(request);
  editor.replace(op.getResult(0), last.getResult(0));
  editor.retire(op);
}

void offload::closeScatter(Editor &editor, const OpenScatter &scatter) {
  Scatter(editor, scatter).close();
}
