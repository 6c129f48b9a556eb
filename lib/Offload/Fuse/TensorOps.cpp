//===- TensorOps.cpp - Fusions for scans and sorts ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Fuse/TensorOps.h"

#include "Offload/Analysis/Casts.h"
#include "Offload/Analysis/Orders.h"
#include "Offload/Analysis/Reductions.h"
#include "Offload/HostCode.h"
#include "Offload/Offload.h"
#include "Offload/Schedules/Schedule.h"
#include "Support/Remarks.h"
#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

/// Makes `axis` the reduced one of its fusion, and gives the others but `skip`.
static Tuple reduceAlong(Value axis, const Schedule &schedule,
                         Value skip = {}) {
  auto op = axis.getDefiningOp<AxisOp>();
  op.setReduced(true);
  cast<FusionOp>(op->getParentOp()).setKind(schedule.name);
  Tuple others;
  for (Value other : op->getBlock()->getOps<AxisOp>())
    if (other != axis && other != skip)
      others.push_back(other);
  return others;
}

static void addPairRegion(CodeBuilder &b, Region &region, ValueRange values,
                          function_ref<Tuple(ValueRange)> build) {
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&region);
  for (Value value : llvm::concat<Value>(values, values))
    body->addArgument(value.getType(), b.getLoc());
  fuse::YieldOp::create(b, build(body->getArguments()));
}

fuse::RunningOp
offload::createRunning(CodeBuilder &b, ValueRange terms, Value axis,
                       function_ref<Tuple(ValueRange)> combine) {
  auto op = fuse::RunningOp::create(b, terms.getTypes(), terms, ValueRange(),
                                    axis, reduceAlong(axis, getScanSchedule()));
  addPairRegion(b, op.getCombiner(), terms, combine);
  return op;
}

fuse::RankOp offload::createRank(CodeBuilder &b, ValueRange keys, Value axis,
                                 Value rank) {
  return fuse::RankOp::create(b, b.getIndexType(), keys.front().getType(), keys,
                              axis, reduceAlong(axis, getSortSchedule(), rank),
                              rank);
}

static Tuple readAll(CodeBuilder &b, ValueRange tensors,
                     ArrayRef<Subscript> place) {
  return llvm::map_to_vector<2>(
      tensors, [&](Value tensor) { return createRead(b, tensor, place); });
}

/// Lanes exchange only plain numbers.
static Tuple splitComplex(CodeBuilder &b, ValueRange values) {
  Tuple parts;
  for (Value value : values)
    if (isa<ComplexType>(value.getType()))
      parts.append(
          {complex::ReOp::create(b, value), complex::ImOp::create(b, value)});
    else
      parts.push_back(value);
  return parts;
}

static Tuple joinComplex(CodeBuilder &b, ValueRange parts, TypeRange types) {
  return llvm::map_to_vector<2>(types, [&](Type type) -> Value {
    bool isPair = isa<ComplexType>(type);
    ValueRange own = std::exchange(parts, parts.drop_front(1 + isPair));
    return isPair ? complex::CreateOp::create(b, type, own[0], own[1]) : own[0];
  });
}

static Tuple buildScan(CodeBuilder &b, TensorScanOp op, Subscripts &place) {
  Subscripts row = place;
  row.erase(row.begin() + op.getDimension());
  Tuple terms = readAll(b, op.getInputs(), place),
        starts = readAll(b, op.getStarts(), row);
  Value axis = place[op.getDimension()].getValue();
  if (!axis && (starts.empty() || op.getExclusive()))
    return starts.empty() ? terms : starts;
  if (!axis) {
    starts.insert(op.getReverse() ? starts.begin() : starts.end(),
                  terms.begin(), terms.end());
    return cloneRegion(b, op.getRegion(), starts);
  }
  Region &region = op.getRegion();
  Type element = terms.front().getType();
  std::optional<Kind> kind = findKind(region);
  bool widens = kind && widenFloat(element) != element;
  if (widens)
    for (Value &value : llvm::concat<Value>(terms, starts))
      value = convertTo(b, value, widenFloat(element));
  starts = splitComplex(b, starts);
  fuse::RunningOp scan =
      createRunning(b, splitComplex(b, terms), axis, [&](ValueRange x) {
        if (widens)
          return Tuple{combine(b, *kind, x[0], x[1])};
        return splitComplex(
            b, cloneRegion(b, region,
                           joinComplex(b, x, region.getArgumentTypes())));
      });
  scan.getStartsMutable().assign(starts);
  scan.setExclusive(op.getExclusive());
  scan.setReverse(op.getReverse());
  if (widens)
    return {convertTo(b, scan.getResult(0), element)};
  return joinComplex(b, scan.getResults(), ValueRange(terms).getTypes());
}

/// The last of `place` is the rank, and takes the place of the sorted axis.
/// Only the keys are sorted. All else is fetched from where its key came.
template <typename OpT>
static Tuple buildSort(CodeBuilder &b, OpT op, Subscripts &place) {
  Subscript rank = place.pop_back_val();
  Subscripts source = place;
  Value axis = std::exchange(place[op.getDimension()], rank).getValue();
  Tuple elements = readAll(b, op.getInputs(), source);
  if (!axis)
    return elements;
  std::optional<Order> order = Order::match(op.getRegion());
  Tuple keys = elements;
  if (order) {
    keys.append(elements);
    Operation *test = cloneRegion(b, op.getRegion(), keys)[0].getDefiningOp();
    keys = {order->encode(b, test->getOperand(order->side))};
  }
  fuse::RankOp sort = createRank(b, keys, axis, rank.getValue());
  if (!order) {
    emitFallback(op.getLoc(), Stage::Offload, "MergeSort")
        << "this runs as a slow merge sort, as its region does not just "
           "compare "
           "one number of up to 64 bits that it computes alike of both sides";
    addPairRegion(b, sort.getComparator(), keys, [&](ValueRange x) {
      return cloneRegion(b, op.getRegion(), x);
    });
  }
  source[op.getDimension()] = Subscript(sort.getOrigin());
  for (auto [element, input, left] :
       llvm::zip(elements, op.getInputs(), op.getRegion().getArguments())) {
    Value decoded, isExact;
    if (order && order->getCompared() == left)
      std::tie(decoded, isExact) = order->decode(b, sort.getKey());
    element = createRead(b, input, source, decoded ? !b.of(isExact) : Value());
    if (decoded)
      element = b.of(element).unless(b.of(isExact), decoded);
  }
  return elements;
}

template <typename OpT>
static void replace(Editor &editor, OpT op, const Shape &shape,
                    Tuple (*build)(CodeBuilder &, OpT, Subscripts &)) {
  CodeBuilder b(op.getLoc(), op);
  auto used = llvm::filter_to_vector(
      op->getResults(), [](Value result) { return !result.use_empty(); });
  Tuple outputs = llvm::map_to_vector<2>(
      used, [&](Value result) { return createEmpty(b, editor.sizes, result); });
  if (!used.empty()) {
    FusionOp fusion = createFusion(
        b, editor.sizes, getMapSchedule().name, shape, outputs,
        [&](ArrayRef<Subscript> all) {
          Subscripts place(all);
          Tuple elements = build(b, op, place);
          for (auto [number, result] : llvm::enumerate(used))
            createWrite(b, elements[result.getResultNumber()], number, place)
                .setWhole(true);
        });
    eraseUnused(fusion.getPart());
    fusion.setLines({getLine(op)});
    fusion.setRequestAttr(op->getDiscardableAttr(kScheduleAttrName));
    for (auto [old, fresh] : llvm::zip_equal(used, fusion.getResults()))
      old.replaceAllUsesWith(fresh);
  }
  editor.retire(op);
}

SmallVector<OpenScatter, 0> offload::replaceTensorOps(Editor &editor) {
  SmallVector<OpenScatter, 0> scatters;
  auto replaceSort = [&](auto op) {
    Shape shape = editor.sizes.getShape(op.getOperand(0));
    shape.push_back(editor.sizes.of(op.getResult(0), op.getDimension()));
    replace(editor, op, shape, buildSort<decltype(op)>);
  };
  for (Operation *op : collectHostOps(editor.function))
    TypeSwitch<Operation *>(op)
        .Case([&](TensorScanOp scan) {
          replace(editor, scan, editor.sizes.getShape(op->getOperand(0)),
                  buildScan);
        })
        .Case<TensorSortOp, TensorTopKOp>(replaceSort)
        .Case([&](TensorScatterOp scatter) {
          scatters.push_back(openScatter(editor, scatter));
        });
  return scatters;
}
