//===- Moves.cpp - Shuffles, permutes and relayouts -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Moves.h"

#include "Plan/RelayoutPlan.h"
#include "Support/Words.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

Value lane::getShuffleSource(ValueBuilder &builder, ShuffleMode mode,
                             Value position, Value offset) {
  switch (mode) {
  case ShuffleMode::XOR:
    return builder.make<XOrIOp>(position, offset);
  case ShuffleMode::UP:
    return builder.make<SubIOp>(position, offset);
  case ShuffleMode::DOWN:
    return builder.make<AddIOp>(position, offset);
  case ShuffleMode::IDX:
    return offset;
  }
  llvm_unreachable("unknown shuffle mode");
}

Tuple lane::expandShuffle(Emitter &e, ShuffleOp op) {
  if (std::optional<StaticShuffle> found = findStaticShuffle(e.getKernel(), op))
    return {e.move(op.getValue(), found->map).front(), e.isIn(found->valid)};
  Cluster cluster = e.getCluster();
  ShuffleMode mode = op.getMode();
  Value value = op.getValue(), position = e.position(cluster);
  Value source = getShuffleSource(e, mode, position, op.getOffset());
  Value valid = e.boolean(true);
  if (mode == ShuffleMode::IDX) {
    source = e.make<AndIOp>(source, cluster.size - 1);
  } else {
    valid = e.compare(Predicate::ult, source, cluster.size);
    source = e.select(valid, source, position);
  }

  Tuple results;
  // In a narrow segment, NVIDIA's butterfly can read earlier segments.
  if (e.has(Feature::Shfl) && cluster.stride == 1 &&
      (mode != ShuffleMode::XOR || e.spansWave())) {
    e.note("shfl.sync " + stringifyEnum(mode), countWords(e, value),
           1 + kShflRoundTrip, 1);
    results = mapWords(e, value, [&](Value word) {
      return e.getPrinter().shuffle(e, mode, word, op.getOffset(), cluster.size,
                                    e.getMembers());
    });
  } else if (mode == ShuffleMode::IDX && op.getUniform() && e.spansWave()) {
    results = e.broadcast(value, source);
  } else {
    results = e.gather(value, e.laneAt(cluster, source), cluster.getBits());
  }
  results.push_back(valid);
  return results;
}

LaneMap lane::getLaneMap(PermuteOp op, unsigned waveSize) {
  SmallVector<int32_t> sources =
      op.getSourceLanes(waveSize).value_or(SmallVector<int32_t>(waveSize, -1));
  return LaneMap::generate(waveSize, [&](unsigned lane) {
    if (sources[lane] >= 0)
      return sources[lane];
    return op.getFill() ? kFill : kAny;
  });
}

static bool hasFoldingUser(Value value) {
  if (!value.hasOneUse() ||
      !(value.getType().isF32() || value.getType().isInteger(32)))
    return false;
  Operation *user = *value.user_begin();
  return user->getBlock() == value.getParentBlock() &&
         isa<AddFOp, SubFOp, MulFOp, AddIOp, SubIOp, AndIOp, OrIOp, XOrIOp,
             MinSIOp, MaxSIOp, MinUIOp, MaxUIOp>(user);
}

Tuple lane::expandPermutes(Emitter &e, ArrayRef<PermuteOp> ops) {
  PermuteOp first = ops.front();
  Tuple values, fills;
  for (PermuteOp op : ops) {
    values.push_back(op.getValue());
    if (op.getFill())
      fills.push_back(op.getFill());
  }
  MoveRequest request = {getLaneMap(first, e.getWaveSize()), e.getCluster()};
  request.folds = hasFoldingUser(first);
  return e.move(values, request, fills);
}

static std::pair<Tuple, Tuple>
exchange(Emitter &e, unsigned bit, const Tuple &first, const Tuple &second) {
  unsigned waveSize = e.getWaveSize();
  ExchangeMethod method =
      planExchange(e.getTarget(), e.getCluster(), bit).first;
  if (method == ExchangeMethod::Swap)
    return e.swap(bit, first, second);
  if (method == ExchangeMethod::MaskedMoves)
    return {e.move(second, getHalfExchange(waveSize, e.getCluster(), bit, true),
                   first),
            e.move(first, getHalfExchange(waveSize, e.getCluster(), bit, false),
                   second)};
  Value isUpper = e.isIn(lanesWithBit(waveSize, bit));
  Tuple moved =
      e.move(e.select(isUpper, first, second), LaneMap::getXor(waveSize, bit));
  return {e.select(isUpper, moved, first), e.select(isUpper, second, moved)};
}

static void applyStep(Emitter &e, const RelayoutStep &step, Tuple &slots) {
  auto read = [&](ArrayRef<unsigned> numbers) {
    return llvm::map_to_vector<2>(numbers,
                                  [&](unsigned slot) { return slots[slot]; });
  };
  auto write = [&](ArrayRef<unsigned> numbers, const Tuple &values) {
    for (auto [slot, value] : llvm::zip_equal(numbers, values))
      slots[slot] = value;
  };
  switch (step.kind) {
  case RelayoutStep::Kind::Reorder:
    slots = e.select(e.isIn(step.lanes), read(step.slots), slots);
    return;
  case RelayoutStep::Kind::Move:
    return write(step.slots, e.move(read(step.slots), step.map));
  case RelayoutStep::Kind::Exchange: {
    auto [first, second] =
        exchange(e, step.bit, read(step.slots), read(step.partners));
    write(step.slots, first);
    return write(step.partners, second);
  }
  case RelayoutStep::Kind::Transpose:
    e.note("movmatrix", step.slots.size(), 1 + kShflRoundTrip, 2);
    for (auto [slot, partner] : llvm::zip_equal(step.slots, step.partners))
      write({slot, partner},
            mapWords(e, read({slot, partner}), [&](Value word) {
              return e.getPrinter().transpose(e, word);
            }));
  }
}

Tuple lane::relayout(Emitter &e, Tuple slots, bool toStriped) {
  auto request = RelayoutRequest::get(
      e.getCluster(), unsigned(slots.size()),
      countValueBits(e, slots.front().getType()), toStriped);
  if (request.elementBits == 0)
    return slots;
  std::shared_ptr<const RelayoutPlan> plan =
      planRelayout(e.getTarget(), request);
  if (!realises(*plan, request, e.getWaveSize())) {
    e.fail("a relayout does not give the layout that was asked for");
    return slots;
  }
  for (const RelayoutStep &step : *plan)
    applyStep(e, step, slots);
  return slots;
}
