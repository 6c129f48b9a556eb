//===- Fusion.cpp - A group as one formula --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fusion.h"

#include "Offload/Offload.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Whether each value of the type of `from` is one of the type of `to`.
static bool isRepresentable(Value from, Value to) {
  auto getSemantics = [](Value value) -> const llvm::fltSemantics & {
    return cast<FloatType>(getElementTypeOrSelf(value)).getFloatSemantics();
  };
  return APFloat::isRepresentableBy(getSemantics(from), getSemantics(to));
}

template <typename OpT>
static bool contracts(OpT op) {
  return op && arith::bitEnumContainsAll(
                   op.getFastmath().value_or(arith::FastMathFlags::none),
                   arith::FastMathFlags::contract);
}

Value offload::peelFloatCasts(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::ExtFOp, arith::TruncFOp>(op))
    return value;
  Value source = op->getOperand(0);
  if (auto rounding = source.getDefiningOp<arith::TruncFOp>();
      contracts(dyn_cast<arith::ExtFOp>(op)) && contracts(rounding))
    source = rounding.getIn();
  source = peelFloatCasts(source);
  return isRepresentable(source, value) ? source : value;
}

Value offload::peelRoundings(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Fusion::Fusion(const Group &group)
    : body(std::make_unique<Block>()), sizes(group.sizes),
      live(llvm::maskTrailingOnes<Axes>(sizes.size())), kept(group.kept),
      reduced(group.reduced) {
  CodeBuilder b(group.getRoot().getLoc(), group.getRoot().getContext());
  b.setInsertionPointToEnd(body.get());
  for (int axis : listAxes(live)) {
    indices.push_back(body->addArgument(b.getIndexType(), b.getLoc()));
    dependences[indices.back()] = offload::getAxes(axis);
  }
  for (const Member &member : llvm::reverse(group.members))
    add(b, group, member);
  eraseUnused();
  update();

  SetVector<Value> needed = getSlice(llvm::map_to_vector(
      outputs, [](const Access &output) { return output.element; }));
  for (const Reduction &reduction : reductions)
    isEntangled |= llvm::any_of(
        reduction.olds, [&](Value old) { return needed.contains(old); });
}

Size Fusion::getSize(Axes axes) const {
  return multiply(llvm::map_to_vector(listAxes(axes),
                                      [&](int axis) { return sizes[axis]; }));
}

const Access *Fusion::findInput(Value element) const {
  const Access *found = llvm::find_if(
      inputs, [&](const Access &input) { return input.element == element; });
  return found == inputs.end() ? nullptr : found;
}

const Reduction *Fusion::findReduction(Operation *op) const {
  const Reduction *found = llvm::find_if(
      reductions, [&](const Reduction &each) { return each.op == op; });
  return found == reductions.end() ? nullptr : found;
}

Tuple Fusion::getOperands(Operation *op) const {
  Tuple operands;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (isOwn(operand))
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

bool Fusion::storesReducedAxes() const {
  return llvm::any_of(outputs, [&](const Access &output) {
    return offload::getAxes(output.axes) & reduced;
  });
}

bool Fusion::isCoarse() const {
  return llvm::all_of(outputs, [](const Access &output) {
    auto type = dyn_cast<FloatType>(output.getElementType());
    return type && type.getWidth() <= 16;
  });
}

Value Fusion::read(CodeBuilder &b, const Member &member, OpOperand &use) {
  Value shaped = use.get();
  if (!isa<ShapedType>(shaped.getType()))
    return shaped;
  if (Value element = computed.lookup(shaped))
    return element;
  if (Value element = findSplat(shaped))
    return element;
  std::optional<SmallVector<int>> axes = member.locate(use);
  if (!axes) {
    Tuple place;
    for (int axis : member.axes)
      place.push_back(axis == kNoAxis ? b.index(0) : indices[axis]);
    AffineMap map = linalg::GenericOp(member.op).getMatchingIndexingMap(&use);
    place = llvm::map_to_vector<
        2>(map.getResults(), [&](AffineExpr expr) -> Value {
      // Upstream would allow for a negative index, and so hide the division.
      if (auto block = dyn_cast<AffineBinaryOpExpr>(expr);
          expr.getKind() == AffineExprKind::FloorDiv &&
          isa<AffineDimExpr>(block.getLHS()))
        return b.of(place[cast<AffineDimExpr>(block.getLHS()).getPosition()]) /
               affine::expandAffineExpr(b, b.getLoc(), block.getRHS(), place,
                                        {});
      return affine::expandAffineExpr(b, b.getLoc(), expr, place, {});
    });
    if (isa<MemRefType>(shaped.getType()))
      return memref::LoadOp::create(b, shaped, place);
    return tensor::ExtractOp::create(b, shaped, place);
  }
  for (const Access &input : inputs)
    if (input.shaped == shaped && input.axes == *axes)
      return input.element;
  Value element = body->addArgument(getElementTypeOrSelf(shaped), b.getLoc());
  dependences[element] = offload::getAxes(*axes);
  inputs.push_back({shaped, *axes, element});
  return element;
}

/// A reduction for each result that has a combiner and needs no other, and one
/// for all the results that are left.
void Fusion::addReductions(CodeBuilder &b, const Member &member, Axes over,
                           ArrayRef<unsigned> numbers, ValueRange inits,
                           ValueRange olds, Tuple &results) {
  SmallVector<int> loops = llvm::filter_to_vector(
      member.axes, [&](int axis) { return offload::getAxes(axis) & over; });
  auto add = [&](ArrayRef<unsigned> chosen) -> Reduction & {
    auto pick = [&](ValueRange all) {
      return llvm::map_to_vector<2>(chosen,
                                    [&](unsigned own) { return all[own]; });
    };
    Tuple operands = pick(inits);
    operands.append(pick(results));
    Operation *op = UnrealizedConversionCastOp::create(
        b, ValueRange(pick(olds)).getTypes(), operands);
    for (Value result : op->getResults())
      dependences[result] = offload::getAxes(member.axes) & ~over;
    return reductions.emplace_back(Reduction{op, pick(olds), loops});
  };

  Tuple finals = results;
  SmallVector<unsigned> rest;
  for (unsigned number : numbers) {
    auto [combiner, term] = matchCombiner(results[number], olds[number]);
    if (!combiner || llvm::any_of(getSlice(term), [&](Value value) {
          return llvm::is_contained(olds, value);
        })) {
      rest.push_back(number);
      continue;
    }
    Reduction &reduction = add(number);
    reduction.combiner = combiner;
    reduction.term = term;
    finals[number] = reduction.getResult();
  }
  if (!rest.empty()) {
    // Those may need the others' values on the way.
    SmallVector<unsigned> all = rest;
    for (size_t next = 0; next < all.size(); ++next)
      for (Value value : getSlice(results[all[next]]))
        for (unsigned number : numbers)
          if (value == olds[number] && !llvm::is_contained(all, number))
            all.push_back(number);
    Reduction &reduction = add(all);
    for (auto [own, number] : llvm::enumerate(rest))
      finals[number] = reduction.op->getResult(own);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(reduction.op);
    if (loops.size() == 1)
      reduction.term = buildSearchKey(
          b, reduction.olds, reduction.getNexts(), indices[loops.front()],
          [&](Value value) {
            return llvm::none_of(getSlice(value), [&](Value source) {
              return llvm::is_contained(olds, source);
            });
          });
    reduction.isSearch = bool(reduction.term);
    reduction.combiner = reduction.isSearch ? &getSearchCombiner() : nullptr;
  }
  results = finals;
}

void Fusion::add(CodeBuilder &b, const Group &group, const Member &member) {
  linalg::GenericOp op = member.op;
  b.setLoc(op.getLoc());
  IRMapping mapping;
  for (OpOperand *use : op.getDpsInputOperands())
    mapping.map(op.getMatchingBlockArgument(use), read(b, member, *use));

  Axes all = offload::getAxes(member.axes), over = 0;
  SmallVector<SmallVector<int>> places;
  SmallVector<unsigned> reducing;
  Tuple inits, olds;
  for (auto [number, use] : llvm::enumerate(op.getDpsInitsMutable())) {
    Value old = inits.emplace_back(read(b, member, use));
    places.push_back(member.locate(use).value_or(member.axes));
    if (Axes missing = all & ~offload::getAxes(places.back())) {
      over = missing;
      reducing.push_back(number);
      old = body->addArgument(old.getType(), b.getLoc());
      dependences[old] = all;
    }
    mapping.map(op.getMatchingBlockArgument(&use), olds.emplace_back(old));
  }

  // An assertion must come before the read that it guards, so such a body is
  // kept whole.
  bool asserts = op.walk([](cf::AssertOp) {
                     return WalkResult::interrupt();
                   }).wasInterrupted();
  ValueRange yielded = op.getBody()->getTerminator()->getOperands();
  scf::ExecuteRegionOp whole;
  if (asserts) {
    whole = scf::ExecuteRegionOp::create(b, yielded.getTypes());
    b.createBlock(&whole.getRegion());
  }
  SmallVector<linalg::IndexOp> queries;
  for (Operation &inner : op.getBody()->without_terminator()) {
    Operation *clone = b.clone(inner, mapping);
    if (Attribute given = clone->removeDiscardableAttr(kScheduleAttrName))
      schedule = given;
    clone->walk([&](linalg::IndexOp query) { queries.push_back(query); });
  }
  Tuple results = llvm::map_to_vector<2>(
      yielded, [&](Value value) { return mapping.lookupOrDefault(value); });
  if (asserts) {
    scf::YieldOp::create(b, results);
    results = whole.getResults();
    b.setInsertionPointToEnd(body.get());
  }
  for (linalg::IndexOp query : queries) {
    int axis = member.axes[query.getDim()];
    CodeBuilder there(query.getLoc(), query);
    Value index = axis == kNoAxis ? there.index(0) : indices[axis];
    llvm::replace(results, Value(query), index);
    query.replaceAllUsesWith(index);
    query.erase();
  }

  addReductions(b, member, over, reducing, inits,
                llvm::map_to_vector(llvm::seq(olds.size()),
                                    [&](size_t number) {
                                      return llvm::is_contained(reducing,
                                                                number)
                                                 ? olds[number]
                                                 : Value();
                                    }),
                results);
  for (auto [use, place, element] :
       llvm::zip_equal(op.getDpsInitsMutable(), places, results)) {
    Value shaped = use.get();
    if (isa<TensorType>(shaped.getType()))
      computed[shaped = op.getTiedOpResult(&use)] = element;
    if (isa<MemRefType>(shaped.getType()) || group.stores(shaped))
      outputs.push_back({shaped, place, element});
  }
}

void Fusion::eraseUnused() {
  DenseSet<Value> needed;
  for (const Access &output : outputs)
    needed.insert(output.element);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body))) {
    const Reduction *reduction = findReduction(&op);
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); })) {
      if (reduction)
        reductions.erase(reduction);
      op.erase();
      continue;
    }
    needed.insert_range(getOperands(&op));
    if (reduction && reduction->term)
      needed.insert(reduction->term);
  }
  llvm::erase_if(inputs, [&](const Access &input) {
    return !needed.contains(input.element);
  });
}

void Fusion::update() {
  for (Operation &op : *body) {
    if (findReduction(&op))
      continue;
    Axes axes = 0;
    for (Value operand : getOperands(&op))
      axes |= dependences.lookup(operand);
    for (Value result : op.getResults())
      dependences[result] = axes;
  }
}

bool Fusion::merge(int outer, int inner) {
  auto treatsAlike = [&](Axes set) {
    return bool(set & offload::getAxes(outer)) ==
           bool(set & offload::getAxes(inner));
  };
  auto isUsed = [&](int axis) {
    return !indices[axis].use_empty() ||
           llvm::any_of(outputs, [&](const Access &output) {
             return output.element == indices[axis];
           });
  };
  if (outer == inner || !treatsAlike(kept) || isUsed(outer) || isUsed(inner))
    return false;
  for (const Reduction &reduction : reductions) {
    const int *found = llvm::find(reduction.loops, outer);
    if (!treatsAlike(offload::getAxes(reduction.loops)) ||
        !treatsAlike(getAxes(reduction.getResult())) ||
        (found != reduction.loops.end() && !reduction.combiner &&
         (found + 1 == reduction.loops.end() || found[1] != inner)))
      return false;
  }
  for (const Access &access : llvm::concat<Access>(inputs, outputs))
    if (!treatsAlike(offload::getAxes(access.axes)) ||
        access.buffer.strides[outer] !=
            access.buffer.strides[inner] * access.buffer.sizes[inner])
      return false;

  sizes[inner] = sizes[inner] * sizes[outer];
  for (Axes *set : {&live, &kept, &reduced})
    *set &= ~offload::getAxes(outer);
  for (Reduction &reduction : reductions)
    llvm::erase(reduction.loops, outer);
  for (Access &access : llvm::concat<Access>(inputs, outputs)) {
    llvm::erase(access.axes, outer);
    access.buffer.sizes[inner] =
        access.buffer.sizes[inner] * access.buffer.sizes[outer];
  }
  return true;
}

void Fusion::rename(Value old, Value fresh) {
  for (Access &output : outputs)
    output.element = output.element == old ? fresh : output.element;
  for (Reduction &reduction : reductions)
    reduction.term = reduction.term == old ? fresh : reduction.term;
}

void Fusion::replaceInput(Value shaped, Value element) {
  for (Access &input : inputs)
    if (input.shaped == shaped) {
      rename(input.element, element);
      input.element.replaceAllUsesWith(element);
    }
  eraseUnused();
}

void Fusion::place(Buffers &buffers) {
  auto arrange = [&](Access &access, const Buffer &given) {
    access.buffer = given;
    access.buffer.sizes.assign(sizes.size(), 1);
    access.buffer.strides.assign(sizes.size(), 0);
    for (auto [axis, size, stride] :
         llvm::zip_equal(access.axes, given.sizes, given.strides))
      if (axis != kNoAxis) {
        access.buffer.sizes[axis] = size;
        access.buffer.strides[axis] = stride;
      }
    llvm::erase(access.axes, kNoAxis);
  };
  for (Access &input : inputs)
    arrange(input, buffers.get(input.shaped));
  for (Operation &op : llvm::make_early_inc_range(*body))
    buffers.replaceTensorReads(
        &op, [&](Value old, Value fresh) { rename(old, fresh); });
  for (Access &output : outputs)
    arrange(output, buffers.allocate(output.shaped));
  update();
  for (bool changed = true; std::exchange(changed, false);)
    for (int outer : listAxes(live))
      for (int inner : listAxes(live))
        changed |= contains(live, offload::getAxes({outer, inner})) &&
                   merge(outer, inner);
}
