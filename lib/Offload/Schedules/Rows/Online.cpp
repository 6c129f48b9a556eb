//===- Online.cpp - A second stage, within the first pass -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Rows/Online.h"

#include "Offload/Analysis/Softmax.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;

std::optional<OnlineSum> OnlineSum::match(const Fusion &fusion,
                                          const Reduction &sum) {
  std::optional<CentredSum> centred = CentredSum::match(sum);
  if (!centred || centred->rounds)
    return std::nullopt;
  OnlineSum online;
  online.power = centred->power;
  arith::SubFOp less = centred->difference;
  if (!fusion.isOwn(less) || (fusion.getAxes(less.getRhs()) & fusion.reduced) ||
      llvm::any_of(fusion.getSlice(less.getLhs()), [&](Value source) {
        return fusion.findReduction(source.getDefiningOp());
      }))
    return std::nullopt;
  online.element = less.getLhs();
  online.centre = less.getRhs();
  online.type = widenFloat(sum.term.getType());
  // About another centre, a narrower type would round otherwise.
  if (peelFloatCasts(sum.term).getType() != online.type ||
      less.getType() != online.type)
    return std::nullopt;
  return online;
}

Tuple OnlineSum::start(KernelBuilder &b, Packet packet) const {
  Expression zero = b.of(
      b.broadcast(arith::ConstantOp::create(b, b.getZeroAttr(type)), packet));
  if (!power)
    return Tuple(Count + 1, zero);
  // From a finite centre, a term of minus infinity gives zero, and not NaN.
  APFloat lowest = APFloat::getLargest(
      cast<FloatType>(type).getFloatSemantics(), /*Negative=*/true);
  return {zero.of(lowest.convertToDouble()), zero};
}

/// The hardware's approximation takes only scalars.
static Value exponentiate(KernelBuilder &b, Value x,
                          arith::FastMathFlags flags) {
  auto vector = dyn_cast<VectorType>(x.getType());
  if (!vector)
    return math::ExpOp::create(b, x, flags);
  return vector::FromElementsOp::create(
      b, vector,
      llvm::map_to_vector(vector::ToElementsOp::create(b, x).getElements(),
                          [&](Value own) -> Value {
                            return math::ExpOp::create(b, own, flags);
                          }));
}

void OnlineSum::move(KernelBuilder &b, MutableArrayRef<Value> state,
                     Expression to) const {
  Expression back = b.of(std::exchange(state[Centre], to)) - to;
  if (power) {
    state[Sum] = b.of(state[Sum]) *
                 exponentiate(b, back, math::ExpOp(power).getFastmath());
    return;
  }
  Expression old = b.of(state[Deviations]), moved = back.fma(state[Count], old);
  state[Sum] = back.fma(moved + old, state[Sum]);
  state[Deviations] = moved;
}

void OnlineSum::add(std::deque<Point> &points, ArrayRef<Value> conditions,
                    MutableArrayRef<Value> state) const {
  KernelBuilder &b = points.front().b;
  SmallVector<Expression> elements;
  for (Point &point : points)
    elements.push_back(b.of(
        b.broadcast(convertTo(b, point.get(element), type), point.packet)));
  // The guess is the largest so far, or the mean of the earlier steps.
  Expression guess = b.of(state[Centre]);
  if (power) {
    for (Expression own : elements)
      guess = guess.apply<arith::MaxNumFOp>(own);
  } else {
    Expression count = b.of(state[Count]);
    guess = (b.of(state[Deviations]) / count + guess)
                .unless(count == 0, elements.front());
  }
  move(b, state, guess);
  for (auto [own, isInside] : llvm::zip_equal(elements, conditions)) {
    auto add = [&, isInside = isInside](Part part, Value term) {
      state[part] =
          b.of(state[part]) + guess.of(0).unless(b.of(isInside), term);
    };
    Expression deviation = own - guess;
    if (power) {
      add(Sum, exponentiate(b, deviation, math::ExpOp(power).getFastmath()));
      continue;
    }
    add(Sum, deviation * deviation);
    add(Deviations, deviation);
    add(Count, guess.of(1));
  }
}

Value OnlineSum::get(Point &row) {
  KernelBuilder &b = row.b;
  Value to = convertTo(b, row.get(centre), type);
  if (auto vector = dyn_cast<VectorType>(last[Sum].getType()))
    to = b.broadcast(to, {kNoAxis, unsigned(vector.getNumElements())});
  move(b, last, b.of(to));
  return last[Sum];
}
