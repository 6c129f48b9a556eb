//===- Emitter.cpp - Moves values between lanes ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Emitter.h"

#include "Support/Words.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using namespace mlir::arith;

Value Emitter::getMembers() {
  if (!has(Feature::Shfl))
    return {};
  if (participants.present)
    return participants.present;
  return participants.converged ? mask(~LaneSet(0)) : getClusterMask();
}

Value Emitter::getExistingLanes() {
  Value all = mask(~LaneSet(0));
  if (getKernel().hasOnlyFullSubgroups())
    return all;
  if (has(Feature::Ballot))
    return printer->ballot(*this, boolean(true), all);
  Value end = make<AddIOp>(make<OrIOp>(threadId(), getWaveSize() - 1), 1);
  Value missing = make<MaxSIOp>(make<SubIOp>(end, numThreads()), 0);
  return make<ShRUIOp>(all, resize(missing, getMaskType()));
}

Value Emitter::isIn(LaneSet lanes) {
  LaneSet all = allLanes(getWaveSize());
  lanes &= all;
  return lanes == 0 || lanes == all ? boolean(lanes != 0)
                                    : printer->isLaneIn(*this, lanes);
}

static FillKind classify(ValueRange fills) {
  auto isZero = [](Value fill) {
    return matchPattern(fill, m_Zero()) || matchPattern(fill, m_PosZeroFloat());
  };
  auto isConstant = [](Value fill) { return matchPattern(fill, m_Constant()); };
  if (fills.empty() || !llvm::all_of(fills, isConstant))
    return FillKind::Varying;
  return llvm::all_of(fills, isZero) ? FillKind::Zero : FillKind::Constant;
}

/// Whether values go straight to their readers, so other lanes may be absent.
static bool isDirect(const MovePlan &plan) {
  return llvm::all_of(plan.steps, [](const Step &step) {
    return !step.control ||
           (step.source == kInput &&
            !llvm::is_contained(
                {Opcode::Swap, Opcode::SwapAndSelect, Opcode::WriteLane},
                step.control->instruction->opcode));
  });
}

Value Emitter::emitPlan(const MovePlan &plan, Value word, Value fill) {
  SmallVector<Value> registers = {word, fill};
  for (const Step &step : plan.steps) {
    Value source = registers[step.source], old = registers[step.old];
    if (!step.control)
      registers.push_back(select(isIn(step.lanes), source, old));
    else if (step.control->instruction->opcode == Opcode::Gather)
      registers.push_back(
          printer->gather(*this, source, evaluate(step.index), getMembers()));
    else
      registers.push_back(
          printer->move(*this, step, source, old, getMembers()));
  }
  return registers[plan.result];
}

Tuple Emitter::move(ValueRange values, MoveRequest request, ValueRange fills) {
  request.fill = classify(fills);
  MovePlan plan = *planMove(getTarget(), request);
  if (participants.present && !isDirect(plan))
    plan = planGather(getTarget(), request);
  if (participants.present && !isDirect(plan)) {
    Value lane = evaluate(
        LaneFormula::synthesize(request.map, llvm::Log2_32(getWaveSize())));
    Tuple moved = gatherByLoop(values, make<AndIOp>(lane, getWaveSize() - 1));
    return fills.empty() ? moved
                         : select(isIn(request.map.find(kFill)), fills, moved);
  }
  if (!realises(plan, request)) {
    fail("a move does not give the lanes that were asked for");
    return values;
  }

  Tuple words = packWords(*this, values);
  Tuple fillWords = fills.empty() ? words : packWords(*this, fills);
  // Seeing a zero, LLVM 22 folds a masked move into an add with a carry, and
  // the masked lanes then carry too.
  bool keepsZero = llvm::any_of(plan.steps, [](const Step &step) {
    return step.control && step.old == kFillRegister &&
           (step.getRowMask() & step.getBankMask()) != 15;
  });
  if (keepsZero && request.fill != FillKind::Varying && !request.folds)
    for (Value &fill : fillWords)
      fill = printer->hide(*this, fill);
  for (auto [word, fill] : llvm::zip_equal(words, fillWords))
    word = emitPlan(plan, word, fill);
  outcome->bridgedHalves |= plan.bridgesHalves;
  if (outcome->trace)
    outcome->trace->add(plan, request, words.size());
  return unpackWords(*this, words, values);
}

Tuple Emitter::gather(ValueRange values, Value lane, unsigned bits) {
  const Control &control = *Catalog::get(getTarget()).find(Opcode::Gather);
  auto gatherNear = [&](ValueRange from) {
    note(control.str(), countWords(*this, from),
         control.instruction->cost.total(), 1);
    return mapWords(*this, from, [&](Value word) {
      return printer->gather(*this, word, lane, getMembers());
    });
  };
  unsigned half = control.selectors.width;
  if (bits < half)
    return gatherNear(values);
  // A value crosses the halves by way of a lane that must be present.
  if (participants.present || !has(Feature::Permlane64))
    return gatherByLoop(values, lane);
  outcome->bridgedHalves = true;
  Tuple far = gatherNear(move(values, LaneMap::getXor(getWaveSize(), half)));
  Tuple near = gatherNear(values);
  Value crossing = make<AndIOp>(make<XOrIOp>(lane, laneId()), half);
  return select(compare(Predicate::ne, crossing, 0), far, near);
}

/// Each round serves all the lanes that want the source of the first one.
Tuple Emitter::gatherByLoop(ValueRange values, Value lane) {
  outcome->bridgedHalves = true;
  Tuple words = packWords(*this, values), state = words;
  note("v_readlane_b32, in a loop over the sources", words.size() + 1, 2, 1);
  state.push_back(printer->ballot(*this, boolean(true), {}));
  auto loop = scf::WhileOp::create(
      *this, ValueRange(state).getTypes(), state,
      [&](OpBuilder &, Location, ValueRange arguments) {
        Tuple next(arguments);
        Value source = printer->readLane(*this, lane, lowestBit(next.back()));
        Value wants = compare(Predicate::eq, lane, source);
        for (auto [result, word] : llvm::zip(next, words))
          result =
              select(wants, printer->readLane(*this, word, source), result);
        next.back() = make<AndIOp>(next.back(),
                                   invert(printer->ballot(*this, wants, {})));
        scf::ConditionOp::create(*this, compare(Predicate::ne, next.back(), 0),
                                 next);
      },
      [&](OpBuilder &, Location, ValueRange arguments) {
        scf::YieldOp::create(*this, arguments);
      });
  return unpackWords(*this, Tuple(loop.getResults()), values);
}

Tuple Emitter::broadcast(ValueRange values, Value lane) {
  if (!has(Feature::ReadLane))
    return gather(values, lane, getWaveSize() - 1);
  note("v_readlane_b32", countWords(*this, values), 2, 1);
  return mapWords(*this, values, [&](Value word) {
    return printer->readLane(*this, word, lane);
  });
}

std::pair<Tuple, Tuple> Emitter::swap(unsigned bit, ValueRange first,
                                      ValueRange second) {
  Tuple lhs = packWords(*this, first), rhs = packWords(*this, second);
  note("v_permlane" + Twine(bit) + "_swap_b32", lhs.size(), 1, 1);
  for (auto [lower, upper] : llvm::zip_equal(lhs, rhs))
    std::tie(lower, upper) = printer->swap(*this, bit, lower, upper);
  return {unpackWords(*this, lhs, first), unpackWords(*this, rhs, second)};
}

Value Emitter::ballot(Value predicate) {
  note("ballot", 1, 1, llvm::Log2_32(getCluster().size));
  return make<AndIOp>(printer->ballot(*this, predicate, getMembers()),
                      participants.present ? participants.present
                                           : getClusterMask());
}

Tuple Emitter::dispatch(function_ref<Tuple(Emitter &)> onFull,
                        function_ref<Tuple(Emitter &)> onPartial) {
  if (!participants.present)
    return onFull(*this);
  // On `generic` all lanes must share each shuffle, so clusters cannot part.
  if (has(Feature::PortableShuffle) && !spansWave())
    return onPartial(*this);
  return choose(
      compare(Predicate::eq, participants.present, getClusterMask()),
      [&] {
        Emitter full = with({getCluster()});
        return onFull(full);
      },
      [&] { return onPartial(*this); });
}

void Emitter::note(const Twine &instruction, unsigned count, int cost,
                   unsigned gathers) {
  if (outcome->trace)
    outcome->trace->add(instruction, count, cost, gathers);
}

void Emitter::fail(const Twine &what) {
  markFailed();
  mlir::emitError(getLoc()) << "internal error on " << getTarget().str() << ": "
                            << what << "; please report it with this input";
}
