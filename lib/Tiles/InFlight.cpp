//===- InFlight.cpp - Which multiplies may not be done yet ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiles/InFlight.h"

using namespace mlir;
using namespace mlir::lane;

/// More stages than a ring has.
constexpr uint8_t kTooMany = 17;

void InFlight::State::join(const State &other) {
  for (const auto &[resource, theirs] : other.needs)
    for (auto [own, their] : llvm::zip_equal(needs[resource], theirs))
      own = std::max(own, their);
}

void InFlight::State::apply(Operation *op, Operation *kernel) {
  if (auto multiply = dyn_cast<MmaOp>(op)) {
    for (Needs &each : llvm::make_second_range(needs)) {
      each.end()[-2] = std::max(each.end()[-2], each.back());
      std::copy_backward(each.begin(), each.end() - 1, each.end());
      each.front() = 0;
    }
    if (!isAsynchronous(getEngine(multiply)))
      return;
    for (Value tile : {multiply.getA(), multiply.getB()}) {
      RingOp ring = findRing(tile);
      needs[ring ? ring : tile.getDefiningOp()].front() = 1;
    }
    for (Operation *resource : {op, kernel})
      needs[resource].front() = 1;
  } else if (auto wait = dyn_cast<RingWaitOp>(op)) {
    if (auto found = needs.find(findRing(wait.getRing())); found != needs.end())
      for (uint8_t &stages : found->second)
        stages += stages != 0 && stages != kTooMany;
  } else if (isa<MmaWaitOp, tile::DrainOp>(op)) {
    auto wait = dyn_cast<MmaWaitOp>(op);
    unsigned pending =
        wait ? wait.getPending() : cast<tile::DrainOp>(op).getPending();
    for (auto &[resource, each] : llvm::make_early_inc_range(needs)) {
      std::fill(each.begin() + pending, each.end(), 0);
      if (each == Needs())
        needs.erase(resource);
    }
  }
}

InFlight::InFlight(const Kernel &kernel) {
  State start;
  propagate(kernel.getBody().front(), start, [&](Operation *op, State &state) {
    if (!state.needs.empty())
      states[op].join(state);
    state.apply(op, kernel.getOp());
  });
}

InFlight::Needs InFlight::find(Operation *op, Operation *resource) const {
  auto state = states.find(op);
  return state == states.end() ? Needs() : state->second.needs.lookup(resource);
}

unsigned InFlight::countStages(Operation *op, Operation *resource) const {
  Needs needs = find(op, resource);
  return *llvm::max_element(needs);
}

bool InFlight::drainBefore(Operation *op, Operation *resource,
                           unsigned stages) const {
  Needs needs = find(op, resource);
  auto *first =
      llvm::find_if(needs, [&](unsigned needed) { return needed >= stages; });
  if (first == needs.end())
    return false;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  tile::DrainOp::create(b, uint32_t(first - needs.begin()));
  return true;
}

void InFlight::extend(const Timeline &timeline, plan::Buffer &buffer,
                      Operation *resource) const {
  for (const auto &[op, state] : states)
    if (state.needs.contains(resource) && op->getNumRegions() == 0)
      timeline.extend(buffer, op);
}
