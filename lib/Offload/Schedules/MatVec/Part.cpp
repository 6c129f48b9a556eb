//===- Part.cpp - What the kernels of matrices share ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/MatVec/Part.h"

#include "Offload/Analysis/Reductions.h"
#include "Offload/Offload.h"
#include "Tiles/Steps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

MatVecPart::MatVecPart(KernelBuilder &b, const Fusion &fusion, MatVecPlan plan,
                       Expression firstRow)
    : MatVecAxes(fusion), b(b), fusion(fusion), plan(plan),
      sums(findRowSums(fusion)), columns(orderColumns(fusion)),
      packet{columns.back(), plan.width},
      length(fusion.getSize(getAxes(columns)).getStatic() / plan.width),
      wave(b.target.getWaveSize()), thread(b.getThread()), firstRow(firstRow),
      rowCount(b.getSize(fusion.getSize(rows))), root(b, fusion) {
  for (Access input : fusion.inputs) {
    if (field == kNoAxis || input.view.strides[field] != 1 ||
        input.view.strides[packet.axis] != fields ||
        !llvm::isPowerOf2_32(fields) || (getAxes(input.axes) & rows))
      continue;
    llvm::erase(input.axes, field);
    input.view.sizes[packet.axis] = input.view.sizes[packet.axis] * fields;
    input.view.strides[packet.axis] = 1;
    if (takesAlignedVectors(input, {packet.axis, plan.width * fields}))
      interleaved.push_back(input);
  }
}

Tuple MatVecPart::placeRow(Expression number, bool mayOverrun) {
  number = number + firstRow;
  if (mayOverrun || !fusion.getSize(rows).isMultipleOf(plan.rows))
    number = number.apply<arith::MinUIOp>(rowCount - 1);
  Tuple place;
  b.delinearize(fusion, number, orderAllAxes(matrix, rows), {}, place);
  return place;
}

Tuple MatVecPart::placeVector(Expression number) {
  Tuple place;
  b.delinearize(fusion, number, listAxes(vectors), {}, place);
  return place;
}

Tuple MatVecPart::placePacket(Expression number) {
  Tuple place;
  b.delinearize(fusion, number, columns, packet, place);
  return place;
}

void MatVecPart::addColumns(std::deque<Point> &points, Point &parent,
                            Tuple place) {
  for (unsigned own : llvm::seq(fields)) {
    if (field != kNoAxis)
      place[field] = b.index(own);
    points.emplace_back(parent, fusion.reduced, place, packet);
  }
}

void MatVecPart::loadInterleaved(std::deque<Point> &points) {
  for (size_t first = 0; first < points.size(); first += fields) {
    Tuple at = points[first].place;
    at[packet.axis] = b.of(at[packet.axis]) * fields;
    for (const Access &input : interleaved) {
      Value all = b.load(input, at, {packet.axis, plan.width * fields});
      for (unsigned own : llvm::seq(fields)) {
        auto slots =
            llvm::map_to_vector(llvm::seq(plan.width), [&](int64_t slot) {
              return slot * fields + own;
            });
        points[first + own].bind(
            input.element, plan.width == 1
                               ? b.take(all, own)
                               : vector::ShuffleOp::create(b, all, all, slots));
      }
    }
  }
}

/// Whether no kernel of this call writes `input`.
static bool isSettled(const Access &input) {
  Value base = findBase(input.view.memref);
  return hasAttribute(base, kTensorAttrName) &&
         !hasAttribute(base, kDonateAttrName);
}

void MatVecPart::loadEarly(std::deque<Point> &points) {
  for (const Access &input : fusion.inputs) {
    Axes own = fusion.getAxes(input.element);
    if (!isSettled(input) || !(own & fusion.reduced) || (own & vectors) ||
        llvm::any_of(interleaved,
                     [&](const Access &wide) { return wide.op == input.op; }))
      continue;
    for (Point &point : points)
      if (Operation *load = point.get(input.element).getDefiningOp();
          !isMemoryEffectFree(load))
        load->setDiscardableAttr(kEarlyAttrName, b.getUnitAttr());
  }
}

void MatVecPart::loadRows(std::deque<Point> &points) {
  for (const Access &input : fusion.inputs)
    if (Axes own = fusion.getAxes(input.element);
        (own & rows) && (own & fusion.reduced))
      for (Point &point : points)
        point.get(input.element);
}

SmallVector<Value> MatVecPart::listRowInputs() const {
  return llvm::filter_to_vector(
      fusion.getSlice(llvm::map_to_vector(
          sums, [](const Reduction *sum) { return sum->term; })),
      [&](Value value) {
        return fusion.findInput(value) && (fusion.getAxes(value) & rows);
      });
}

Tuple MatVecPart::loadAhead(std::deque<Point> &points) {
  Tuple loaded;
  for (Value input : listRowInputs())
    for (Point &point : points)
      loaded.push_back(point.get(input));
  return loaded;
}

void MatVecPart::bindAhead(std::deque<Point> &points, ArrayRef<Value> &loaded) {
  for (Value input : listRowInputs())
    for (Point &point : points)
      point.bind(input, loaded.consume_front());
}

Value MatVecPart::getIdentity(const Reduction &reduction) {
  return offload::getIdentity(b, reduction.kind,
                              widenFloat(reduction.term.getType()));
}

Value MatVecPart::add(const Reduction &reduction, Point &point, Value isInside,
                      Value total) {
  auto product = reduction.term.getDefiningOp<arith::MulFOp>();
  bool fuses = reduction.isSum() && product && fusion.isOwn(product) &&
               product.getType() == total.getType();
  Expression next = b.of(total);
  for (unsigned slot : llvm::seq(point.packet.width)) {
    auto get = [&](Value value) {
      return b.of(
          convertTo(b, b.take(point.get(value), slot), total.getType()));
    };
    next = fuses ? get(product.getLhs()).fma(get(product.getRhs()), next)
                 : b.of(combine(b, reduction.kind, next, get(reduction.term)));
  }
  return b.of(total).unless(b.of(isInside), next);
}

Value MatVecPart::combineLanes(const Reduction &reduction, Value own,
                               bool ofWorkgroup) {
  return ReduceOp::create(b, b.getAttr<AllReduceOperationAttr>(reduction.kind),
                          own, ClusterAttr(), ofWorkgroup)
      .getResult(0);
}

/// Whether a kernel of this call surely runs before `op`. That one lets the
/// next start only once all that came before the call is done.
static bool followsOwnKernel(Operation *op) {
  constexpr unsigned kFarthest = 256;
  for (unsigned steps = 0; steps < kFarthest && (op = op->getPrevNode());
       ++steps)
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op);
        launch && getConstantIntValue(launch.getGridSizeX()) > 0 &&
        getConstantIntValue(launch.getGridSizeY()) > 0)
      return true;
  return false;
}

void offload::launchParts(KernelBuilder &b, ArrayRef<Fusion> parts,
                          MatVecPlan plan,
                          function_ref<void(size_t, Expression, bool)> body) {
  Tuple starts = {b.index(0)};
  for (const Fusion &part : parts) {
    MatVecAxes axes(part);
    starts.push_back(
        divideUp(b.getSize(part.getSize(axes.rows)), plan.rows * plan.batches) *
            (plan.steps == 0 ? b.getSize(part.getSize(axes.vectors))
                             : b.index(std::max(plan.splits, 1U))) +
        starts.back());
  }
  bool startsEarly = followsOwnKernel(b.op);
  KernelBuilder::Grid grid = {starts.back()};
  if (plan.batches > 1 || plan.steps != 0)
    grid.residents = countResidentThreads(parts, plan) / plan.threads;
  b.launch("matvec", grid, plan.threads, [&] {
    b.forOwnPart(starts, [&](size_t number, Expression workgroup) {
      body(number, workgroup, startsEarly);
    });
  });
}
