//===- Fusion.cpp - What a fusion's formula does --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Analysis/Fusion.h"

#include "Offload/Analysis/Subscripts.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

ValueRange Reduction::getInits() const {
  if (auto fold = dyn_cast<fuse::FoldOp>(op))
    return fold.getInits();
  return op->getOperands().slice(1, 1);
}

Axes Access::getWindowAxes() const {
  Axes all = 0;
  for (const WindowAxis &window : windows)
    all |= getAxes({window.place, window.tap});
  return all;
}

Fusion::Fusion(Block &body) : body(&body) {
  for (Operation &op : body)
    add(&op);
  Axes inner = 0;
  for (const Reduction &reduction : reductions)
    inner |= offload::getAxes(reduction.loops);
  kept = getAllAxes() & ~reduced & ~inner;
}

Fusion::Fusion(Block &body, Sizes &known) : Fusion(body) {
  for (auto [size, index] : llvm::zip_equal(sizes, indices))
    size = known.of(index.getDefiningOp<AxisOp>().getSize());
}

Access Fusion::analyse(Operation *op, Value element, ValueRange subscripts,
                       Value mask) const {
  Access access;
  access.op = op;
  access.element = element;
  access.mask = mask;
  for (Value value : subscripts)
    if (int axis = findAxis(value); axis != kNoAxis)
      access.axes.push_back(axis);
    else if (isOwn(value))
      access.lookups.push_back(value);
  return access;
}

void Fusion::addWindows(Access &access, ReadOp read) const {
  access.fill = read.getFillAttr();
  for (int32_t dimension : read.getWindows()) {
    Subscript subscript = getSubscripts(read)[dimension];
    WindowAxis &window = access.windows.emplace_back();
    window.before = -subscript.constant;
    for (auto [index, factor] : subscript.terms)
      (index.getDefiningOp<AxisOp>().getReduced()
           ? std::tie(window.tap, window.dilation)
           : std::tie(window.place, window.stride)) =
          std::pair(findAxis(index), factor);
  }
}

void Fusion::addReduction(Reduction reduction, ValueRange over, ValueRange at) {
  for (Value index : over)
    reduction.loops.push_back(findAxis(index));
  for (Value result : reduction.op->getResults())
    for (Value index : at)
      dependences[result] |= offload::getAxes(findAxis(index));
  reductions.push_back(std::move(reduction));
}

void Fusion::add(Operation *op) {
  auto depend = [&](Axes axes) {
    for (Value operand : getOperands(op))
      axes |= dependences.lookup(operand);
    for (Value result : op->getResults())
      dependences[result] = axes;
  };
  TypeSwitch<Operation *>(op)
      .Case([&](AxisOp axis) {
        Axes own = dependences[axis] = offload::getAxes(int(indices.size()));
        reduced |= axis.getReduced() ? own : 0;
        indices.push_back(axis);
        sizes.emplace_back();
      })
      .Case([&](ReadOp read) {
        Access access = analyse(op, read, read.getIndices(), read.getMask());
        addWindows(access, read);
        depend(offload::getAxes(access.axes));
        (access.mask || !access.lookups.empty() ? gathers : inputs)
            .push_back(access);
      })
      .Case([&](WriteOp write) {
        outputs.push_back(analyse(op, write.getElement(), write.getIndices(),
                                  write.getMask()));
      })
      .Case([&](fuse::ReduceOp reduce) {
        addReduction({op, {}, reduce.getTerm(), reduce.getKind()},
                     reduce.getOver(), reduce.getAt());
      })
      .Case([&](fuse::FoldOp fold) {
        addReduction({op, {}, fold.getKey(), Kind::MAXUI, bool(fold.getKey())},
                     fold.getOver(), fold.getAt());
      })
      .Case([&](fuse::RunningOp scan) {
        addReduction({op}, scan.getOver(),
                     op->getOperands().take_back(scan.getAt().size() + 1));
      })
      .Case([&](fuse::RankOp sort) {
        addReduction({op}, sort.getOver(),
                     op->getOperands().drop_front(sort.getKeys().size() + 1));
      })
      .Default([&](Operation *) { depend(0); });
}

int Fusion::findAxis(Value value) const {
  const Value *found = llvm::find(indices, value);
  return found == indices.end() ? kNoAxis : int(found - indices.begin());
}

Size Fusion::getSize(Axes axes) const {
  return multiply(llvm::map_to_vector(listAxes(axes),
                                      [&](int axis) { return sizes[axis]; }));
}

static const Access *findAccess(ArrayRef<Access> reads, Value element) {
  const Access *found = llvm::find_if(
      reads, [&](const Access &read) { return read.element == element; });
  return found == reads.end() ? nullptr : found;
}

const Access *Fusion::findInput(Value element) const {
  return findAccess(inputs, element);
}

const Access *Fusion::findGather(Value element) const {
  return findAccess(gathers, element);
}

const Reduction *Fusion::findReduction(Operation *op) const {
  const Reduction *found = llvm::find_if(
      reductions, [&](const Reduction &each) { return each.op == op; });
  return found == reductions.end() ? nullptr : found;
}

Tuple Fusion::getOperands(Operation *op) const {
  Tuple operands;
  op->walk([&](Operation *inner) {
    bool namesAxes = isa<ReadOp, fuse::ReduceOp, fuse::FoldOp, fuse::RunningOp,
                         fuse::RankOp>(inner);
    for (Value operand : inner->getOperands())
      if (isOwn(operand) && !isa<AxisOp>(inner) &&
          !(namesAxes && operand.getDefiningOp<AxisOp>()))
        operands.push_back(operand);
  });
  return operands;
}

SetVector<Value> Fusion::getSlice(ValueRange values) const {
  SetVector<Value> slice;
  for (Value value : values)
    if (isOwn(value))
      slice.insert(value);
  for (size_t next = 0; next < slice.size(); ++next)
    if (Operation *op = slice[next].getDefiningOp(); op && !findReduction(op))
      slice.insert_range(getOperands(op));
  return slice;
}

bool Fusion::isSpeculatable(Value value) const {
  Operation *op = value.getDefiningOp();
  return isa<AxisOp>(op) || findInput(value) || isPure(op);
}

Axes Fusion::getVisitedAxes(Value value) const {
  auto sort = findSole<fuse::RankOp>();
  if (!sort)
    return getAllAxes();
  Axes rank = getAxes(sort.getRank());
  return getAllAxes() & ~(getAxes(value) & reduced ? rank : reduced);
}

Tuple Fusion::getResults() const {
  return llvm::map_to_vector<2>(
      outputs, [](const Access &output) { return output.element; });
}

bool Fusion::storesReducedAxes() const {
  return llvm::any_of(outputs, [&](const Access &output) {
    return offload::getAxes(output.axes) & reduced;
  });
}

Axes Fusion::getWindowAxes() const {
  Axes all = 0;
  for (const Access &input : llvm::concat<const Access>(inputs, gathers))
    all |= input.getWindowAxes();
  return all;
}

bool Fusion::isCoarse() const {
  return llvm::all_of(outputs, [](const Access &output) {
    auto type = dyn_cast<FloatType>(output.getElementType());
    return type && type.getWidth() <= 16;
  });
}

void Fusion::describe(CodeBuilder &b, Sizes &known) {
  // One number is left for the axis that counts the parts of a split sum.
  int first = int(sizes.size()) + 1;
  for (Access &access : llvm::concat<Access>(inputs, gathers, outputs)) {
    auto read = dyn_cast<ReadOp>(access.op);
    View given = Views(b, known).describe(
        read ? Value(read.getSource()) : cast<WriteOp>(access.op).getMemory());
    View &view = access.view = {given.memref, given.offset, sizes};
    view.sizes.resize(first + access.lookups.size());
    view.strides.assign(view.sizes.size(), 0);
    ArrayRef<int32_t> windows = read ? read.getWindows() : ArrayRef<int32_t>();
    for (auto [window, dimension] : llvm::zip_equal(access.windows, windows)) {
      window.axis = int(view.sizes.size());
      view.sizes.push_back(given.sizes[dimension]);
      view.strides.push_back(given.strides[dimension]);
      llvm::erase(access.axes, window.place);
      llvm::erase(access.axes, window.tap);
    }
    std::optional<uint64_t> padded =
        read ? read.getPadded() : cast<WriteOp>(access.op).getPadded();
    for (auto [dimension, subscript, size, stride] : llvm::enumerate(
             getSubscripts(access.op), given.sizes, given.strides)) {
      if (llvm::is_contained(windows, int32_t(dimension)))
        continue;
      if (padded && stride == 1 && size == int64_t(*padded))
        view.sizes[findAxis(subscript.getValue())] = size;
      Size rest = subscript.constant;
      SmallVector<std::pair<Value, int64_t>, 2> own;
      for (auto [value, factor] : subscript.terms)
        if (isOwn(value))
          own.emplace_back(value, factor);
        else
          rest = known.add(b, rest, known.of(value) * factor);
      if (int axis = own.size() == 1 ? findAxis(own[0].first) : kNoAxis;
          access.mask && axis != kNoAxis && rest != 0 && own[0].second == 1 &&
          (rest.factor < 0 || !rest.getConstant())) {
        access.shifts[axis] = rest;
        view.sizes[axis] = size;
      } else {
        view.offset = known.add(b, view.offset, rest * stride);
      }
      for (auto [value, factor] : own) {
        int axis = findAxis(value);
        if (axis == kNoAxis) {
          axis = first + int(llvm::find(access.lookups, value) -
                             access.lookups.begin());
          view.sizes[axis] = size;
        }
        view.strides[axis] = known.add(b, view.strides[axis], stride * factor);
      }
    }
    auto further = llvm::seq(first, int(view.sizes.size()));
    access.axes.insert(access.axes.begin(), further.begin(), further.end());
  }
}
