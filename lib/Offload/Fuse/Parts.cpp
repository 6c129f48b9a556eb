//===- Parts.cpp - Makes and changes fusions ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/Parts.h"

#include "Offload/Analysis/Fusion.h"
#include "Offload/Schedules/Schedule.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

FusionOp offload::createLike(OpBuilder &b, FusionOp like, ValueRange outputs,
                             ArrayRef<Block *> parts) {
  auto op =
      FusionOp::create(b, like.getLoc(), like.getKind(), outputs, parts.size());
  auto segments = op.getProperties().operandSegmentSizes;
  op.getProperties() = like.getProperties();
  op.getProperties().operandSegmentSizes = segments;
  for (auto [region, part] : llvm::zip_equal(op.getParts(), parts))
    if (part->getParent())
      part->moveBefore(&region, region.end());
    else
      region.push_back(part);
  return op;
}

SmallVector<Block *> offload::getParts(FusionOp op) {
  return llvm::map_to_vector(op.getParts(),
                             [](Region &part) { return &part.front(); });
}

std::unique_ptr<Block> offload::clonePart(Block &part) {
  auto clone = std::make_unique<Block>();
  IRMapping mapping;
  for (Operation &op : part)
    clone->push_back(op.clone(mapping));
  return clone;
}

Value offload::createEmpty(CodeBuilder &b, Sizes &sizes, Value like) {
  auto type = cast<RankedTensorType>(like.getType());
  Tuple open;
  for (unsigned dimension : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dimension))
      open.push_back(sizes.build(b, sizes.of(like, dimension)));
  return tensor::EmptyOp::create(b, type, open);
}

FusionOp offload::createFusion(CodeBuilder &b, Sizes &sizes, StringRef kind,
                               const Shape &shape, ValueRange outputs,
                               function_ref<void(ArrayRef<Subscript>)> body) {
  Tuple counts = llvm::map_to_vector<2>(shape, [&](const Size &size) {
    return size == 1 ? Value() : sizes.build(b, size);
  });
  auto op = FusionOp::create(b, kind, outputs);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&op.getParts().front());
  Subscripts place(shape.size());
  for (auto [index, count] : llvm::zip_equal(place, counts))
    if (count)
      index = Subscript(Value(AxisOp::create(b, count.getType(), count)));
  body(place);
  return op;
}

FusionOp offload::createCopy(CodeBuilder &b, Sizes &sizes, Value from,
                             Value to) {
  bool isTensor = isa<TensorType>(to.getType());
  FusionOp op = createFusion(
      b, sizes, getMapSchedule().name, sizes.getShape(from),
      ValueRange(to).take_front(isTensor), [&](ArrayRef<Subscript> place) {
        Value element = createRead(b, from, place);
        createWrite(b, element, isTensor ? Value() : to, place);
      });
  if (auto write = cast<WriteOp>(op.getPart().back()); isTensor) {
    write.setOutput(0);
    write.setWhole(true);
  }
  op.setCopies(!op.getPart().getOps<ReadOp>().empty());
  return op;
}

IRMapping offload::cloneFormula(CodeBuilder &b, Block &part,
                                DenseMap<Value, Subscript> known, Value mask) {
  IRMapping mapping;
  for (auto axis : part.getOps<AxisOp>())
    if (auto given = known.find(axis); given != known.end())
      mapping.map(axis, given->second.build(b));
  auto findAxes = [&](ValueRange olds) {
    SetVector<Value> axes;
    for (Value old : olds)
      axes.insert_range(
          llvm::make_first_range(known.lookup_or(old, Subscript(old)).terms));
    return axes.takeVector();
  };
  for (Operation &op : part) {
    auto read = dyn_cast<ReadOp>(op);
    if (!read) {
      if (!isa<AxisOp, WriteOp>(op))
        b.clone(op, mapping);
      if (auto old = dyn_cast<fuse::ReduceOp>(op)) {
        auto fresh = cast<fuse::ReduceOp>(mapping.lookup(&op));
        fresh.getOverMutable().assign(findAxes(old.getOver()));
        fresh.getAtMutable().assign(findAxes(old.getAt()));
      }
      continue;
    }
    for (Value index : read.getIndices())
      known.try_emplace(index, mapping.lookupOrDefault(index));
    CodeBuilder there(read.getLoc(), b);
    Value own =
        read.getMask() ? mapping.lookupOrDefault(read.getMask()) : Value();
    if (mask)
      own = own ? there.truth(false).unless(there.of(mask), own) : mask;
    mapping.map(read.getElement(),
                createRead(there, read.getSource(),
                           substitute(getSubscripts(read), known), own));
  }
  return mapping;
}

Tuple offload::cloneRegion(OpBuilder &b, Region &region, ValueRange arguments,
                           IRMapping mapping) {
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : llvm::drop_end(region.front()))
    b.clone(op, mapping);
  return llvm::map_to_vector<2>(
      region.front().back().getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

void offload::eraseUnused(Block &part) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(part)))
    if (op.getNumResults() != 0 && op.use_empty() && !isa<AxisOp>(op))
      op.erase();
}

bool offload::isComputedWith(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto reduce = dyn_cast<fuse::ReduceOp>(user))
    return use.get() == reduce.getTerm() || use.get() == reduce.getInit();
  if (auto fold = dyn_cast<fuse::FoldOp>(user))
    return llvm::is_contained(fold.getInits(), use.get());
  if (auto scan = dyn_cast<fuse::RunningOp>(user))
    return use.getOperandNumber() <= scan.getOverMutable().getOperandNumber();
  if (auto sort = dyn_cast<fuse::RankOp>(user))
    return use.getOperandNumber() <= sort.getKeys().size() ||
           use.get() == sort.getRank();
  return isa<WriteOp>(user) ? use.getOperandNumber() == 0 : !isa<ReadOp>(user);
}

void offload::eraseAxis(Value index) {
  auto remove = [&](MutableOperandRange list) {
    for (unsigned number : llvm::reverse(llvm::seq(list.size())))
      if (list[number].get() == index)
        list.erase(number);
  };
  for (Operation *user : llvm::to_vector(index.getUsers()))
    TypeSwitch<Operation *>(user)
        .Case<fuse::ReduceOp, fuse::FoldOp>([&](auto op) {
          remove(op.getOverMutable());
          remove(op.getAtMutable());
        })
        .Case<fuse::RunningOp, fuse::RankOp>(
            [&](auto op) { remove(op.getAtMutable()); });
  index.getDefiningOp()->erase();
}

void offload::shareReads(Block &part) {
  SmallVector<ReadOp> kept;
  for (auto read : llvm::make_early_inc_range(part.getOps<ReadOp>())) {
    const ReadOp *same = llvm::find_if(kept, [&](ReadOp other) {
      if (read.getFill() || other.getFill())
        return other.getFill() == read.getFill() &&
               Spot::of(other) == Spot::of(read);
      return other.getMask() == read.getMask() &&
             Spot::of(other).peelViews() == Spot::of(read).peelViews();
    });
    if (same == kept.end()) {
      kept.push_back(read);
      continue;
    }
    read->replaceAllUsesWith(*same);
    read.erase();
  }
}

void offload::shareValues(Block &part) {
  shareReads(part);
  std::multimap<size_t, Operation *> kept;
  constexpr auto kFlags = OperationEquivalence::IgnoreLocations;
  for (Operation &op : llvm::make_early_inc_range(part)) {
    if (op.getNumRegions() != 0 || isa<AxisOp, ReadOp>(op) || !isPure(&op))
      continue;
    size_t hash = OperationEquivalence::computeHash(
        &op, OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue, kFlags);
    auto [first, end] = kept.equal_range(hash);
    auto same = std::find_if(first, end, [&](const auto &other) {
      return OperationEquivalence::isEquivalentTo(&op, other.second, kFlags);
    });
    if (same == end) {
      kept.emplace(hash, &op);
      continue;
    }
    op.replaceAllUsesWith(same->second);
    op.erase();
  }
}

void offload::settleKind(FusionOp op) {
  Fusion fusion(op.getPart());
  const Schedule &map = getMapSchedule();
  if (op.getKind() == map.name || !fusion.reductions.empty() ||
      !llvm::all_equal(
          llvm::map_range(fusion.outputs, [](const Access &output) {
            return getAxes(output.axes);
          })))
    return;
  op.setKind(map.name);
  for (Value index : fusion.indices)
    if (auto axis = index.getDefiningOp<AxisOp>(); index.use_empty())
      axis.erase();
    else
      axis.setReduced(false);
}

Value offload::createEmpty(CodeBuilder &b, Sizes &sizes, const Shape &shape,
                           Type element) {
  return tensor::EmptyOp::create(b, sizes.buildMixed(b, shape), element);
}

int64_t offload::padRow(int64_t length, Type element) {
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() < 8)
    return length;
  int64_t sector = std::max(256 / element.getIntOrFloatBitWidth(), 1U);
  return int64_t(llvm::alignTo(length, length <= sector ? sector : 2 * sector));
}

Value offload::readOrZero(CodeBuilder &b, Value source,
                          ArrayRef<Subscript> subscripts, Value isInside) {
  if (matchPattern(isInside, m_One()))
    return createRead(b, source, subscripts);
  Value element = createRead(b, source, subscripts, isInside);
  return b.of(arith::ConstantOp::create(b, b.getZeroAttr(element.getType())))
      .unless(b.of(isInside), element);
}

bool offload::isWhole(FusionOp op, unsigned output) {
  return llvm::any_of(op.findWrites(output),
                      [](WriteOp write) { return write.getWhole(); });
}

int32_t offload::getLine(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? int32_t(place.getLine()) : 0;
}

void offload::addLines(FusionOp to, FusionOp from) {
  auto lines = llvm::to_vector(from.getLines());
  llvm::append_range(lines, to.getLines());
  to.setLines(lines);
  to.setCopies(to.getCopies() && from.getCopies());
}
