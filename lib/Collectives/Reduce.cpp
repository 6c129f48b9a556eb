//===- Reduce.cpp - Reductions within a subgroup or workgroup -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Reduce.h"

#include "Collectives/Keys.h"
#include "Support/Words.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

//===----------------------------------------------------------------------===//
// Trees of exchanges
//===----------------------------------------------------------------------===//

static Tuple combineAcross(Emitter &e, const Combiner &combiner,
                           const ReduceStep &step, const Tuple &own) {
  if (step.swaps) {
    auto [lower, upper] = e.swap(step.bit, own, own);
    return combiner.apply(e, lower, upper);
  }
  Tuple other = e.move(own, step.move);
  if (combiner.getKind())
    return combiner.apply(e, other, own);
  Value isUpper = e.isIn(step.upper);
  Tuple lhs = e.select(isUpper, other, own);
  return combiner.apply(e, lhs, e.select(isUpper, own, other));
}

/// The lower lanes end with `first` combined, and the upper with `second`.
static Tuple halveAcross(Emitter &e, const Combiner &combiner,
                         const ReduceStep &step, const Tuple &first,
                         const Tuple &second) {
  if (step.swaps) {
    auto [lower, upper] = e.swap(step.bit, first, second);
    return combiner.apply(e, lower, upper);
  }
  Value isUpper = e.isIn(step.upper);
  Tuple kept = e.select(isUpper, second, first);
  return combiner.apply(e, e.move(e.select(isUpper, first, second), step.move),
                        kept);
}

static SmallVector<Tuple> reduceFull(Emitter &e, const Combiner &combiner,
                                     SmallVector<Tuple> live,
                                     ArrayRef<LaneSet> users, BitOrder order) {
  ReduceRequest request = {e.getCluster(), order,
                           combiner.getKind().has_value(),
                           combiner.foldsMoves(live.front().front().getType()),
                           countWords(e, live.front())};
  for (LaneSet lanes : users)
    request.users.push_back(lanes & allLanes(e.getWaveSize()));
  std::shared_ptr<const ReducePlan> plan = planReduce(e.getTarget(), request);

  SmallVector<Tuple> results = live;
  for (const ReduceStep &step : plan->steps) {
    SmallVector<Tuple> next;
    for (size_t number = 0; number < live.size(); ++number) {
      if (step.halves && number + 1 < live.size()) {
        next.push_back(
            halveAcross(e, combiner, step, live[number], live[number + 1]));
        ++number;
      } else {
        next.push_back(combineAcross(e, combiner, step, live[number]));
      }
    }
    live = std::move(next);
  }
  for (const Delivery &delivery : plan->deliveries) {
    Tuple delivered = e.move(live[delivery.source], delivery.move);
    for (unsigned value : delivery.values)
      results[value] = delivered;
  }
  return results;
}

PartialExchange lane::exchangeWithPresent(Emitter &e, const Tuple &values,
                                          unsigned bit, unsigned combinedBits) {
  Value across = e.make<XOrIOp>(e.laneId(), bit);
  Value candidates =
      e.make<AndIOp>(e.getPresent(), e.maskAround(across, combinedBits));
  Value exists = e.compare(Predicate::ne, candidates, 0);
  Value source = e.select(exists, e.lowestBit(candidates), e.laneId());
  return {e.gather(values, source, combinedBits | bit), exists,
          e.isIn(lanesWithBit(e.getWaveSize(), bit))};
}

/// The same tree as in a full cluster, less the branches that have no lanes.
static Tuple reducePartial(Emitter &e, const Combiner &combiner, Tuple values,
                           BitOrder order) {
  unsigned combinedBits = 0;
  for (unsigned bit : getBitOrder(e.getTarget(), e.getCluster(), order)) {
    PartialExchange other = exchangeWithPresent(e, values, bit, combinedBits);
    Tuple lhs = other.values, rhs = values;
    if (!combiner.getKind()) {
      lhs = e.select(other.isUpper, other.values, values);
      rhs = e.select(other.isUpper, values, other.values);
    }
    values = e.select(other.exists, combiner.apply(e, lhs, rhs), values);
    combinedBits |= bit;
  }
  return values;
}

Tuple lane::reduceTuple(Emitter &e, const Combiner &combiner,
                        const Tuple &values, LaneSet users) {
  return e.dispatch(
      [&](Emitter &full) {
        return reduceFull(full, combiner, {values}, users, BitOrder::Ascending)
            .front();
      },
      [&](Emitter &some) {
        return reducePartial(some, combiner, values, BitOrder::Ascending);
      });
}

static BitOrder getOrder(const Reduction &reduction, Type element) {
  if (!isa<FloatType>(element) || isMinOrMax(reduction.kind) ||
      bitEnumContainsAll(reduction.fastmath, FastMathFlags::reassoc))
    return BitOrder::Any;
  return reduction.isVector ? BitOrder::SwapsFirst : BitOrder::Ascending;
}

static Tuple reduceByTree(Emitter &e, const Reduction &reduction,
                          const Tuple &values, ArrayRef<LaneSet> users) {
  Combiner combiner(reduction.kind, reduction.fastmath);
  BitOrder order = getOrder(reduction, getElementTypeOrSelf(values.front()));
  Tuple parts = reduction.scatters ? values : formParts(e, values);
  SmallVector<LaneSet> partUsers(parts.size());
  size_t element = 0, perPart = countElements(parts.front().getType());
  for (auto [value, lanes] : llvm::zip_equal(values, users))
    for (size_t left = countElements(value.getType()); left > 0; --left)
      partUsers[element++ / perPart] |= lanes;

  Tuple reduced = e.dispatch(
      [&](Emitter &full) {
        auto items =
            llvm::map_to_vector(parts, [](Value part) { return Tuple{part}; });
        return llvm::map_to_vector<2>(
            reduceFull(full, combiner, items, partUsers, order),
            [](const Tuple &item) { return item.front(); });
      },
      [&](Emitter &some) {
        return reducePartial(some, combiner, parts, order);
      });
  return joinParts(e, reduced, values);
}

//===----------------------------------------------------------------------===//
// Single instructions
//===----------------------------------------------------------------------===//

static Value reduceFlag(Emitter &e, Kind kind, Value flag, Type type) {
  if (kind == Kind::ADD || kind == Kind::XOR)
    return e.resize(e.countBits(e.ballot(flag)), type);
  if (llvm::is_contained({Kind::OR, Kind::MAXUI, Kind::MINSI}, kind))
    return e.compare(Predicate::ne, e.ballot(flag), 0);
  return e.compare(Predicate::eq, e.ballot(e.invert(flag)), 0);
}

static Value redux(Emitter &e, Kind kind, Value word) {
  constexpr int kCost = 2 * (1 + kShflRoundTrip);
  e.note("redux.sync " + stringifyEnum(kind), 1, kCost,
         llvm::Log2_32(e.getWaveSize()));
  return e.getPrinter().redux(e, kind, word, e.getMembers());
}

/// For an integer of up to 64 bits.
static Value reduxInteger(Emitter &e, Kind kind, Value value) {
  Type type = value.getType(), i32 = e.getI32Type(), i64 = e.getI64Type();
  bool isSigned = kind == Kind::MINSI || kind == Kind::MAXSI;
  if (e.getElementWidth(type) <= kWordBits)
    return e.resize(redux(e, kind, e.resize(value, i32, isSigned)), type);

  value = e.resize(value, i64, isSigned);
  Value low = e.resize(value, i32),
        high = e.resize(e.make<ShRUIOp>(value, 32), i32);
  Value bestHigh = redux(e, kind, high), rest;
  if (kind == Kind::ADD) {
    // Sums of 16-bit pieces cannot overflow, so no carry is lost.
    Value first = e.resize(redux(e, kind, e.make<AndIOp>(low, 0xFFFF)), i64);
    Value second = e.resize(redux(e, kind, e.make<ShRUIOp>(low, 16)), i64);
    rest = e.make<AddIOp>(e.make<ShLIOp>(second, 16), first);
  } else {
    Kind lowKind = isMax(kind) ? Kind::MAXUI : Kind::MINUI;
    Value contender = e.select(e.compare(Predicate::eq, high, bestHigh), low,
                               getIdentity(e, lowKind, i32));
    rest = e.resize(redux(e, lowKind, contender), i64);
  }
  return e.resize(
      e.make<AddIOp>(e.make<ShLIOp>(e.resize(bestHigh, i64), 32), rest), type);
}

/// The hardware takes clusters with different masks in turn, so `redux` pays
/// only for a whole warp. Scattering many values is cheaper by halving.
static bool canUseRedux(Emitter &e, const Reduction &reduction, size_t count) {
  return e.has(Feature::Redux) && e.spansWave() &&
         reduction.kind != Kind::MUL && (!reduction.scatters || count <= 2);
}

/// The reduction of `values` with no tree of exchanges, or nothing.
static Tuple reduceDirectly(Emitter &e, const Reduction &reduction,
                            const Tuple &values) {
  Kind kind = reduction.kind;
  Type element = getElementTypeOrSelf(values.front());
  auto mapElements = [&](function_ref<Value(Value)> fn) {
    return llvm::map_to_vector<2>(
        values, [&](Value value) { return e.mapElements(value, fn); });
  };
  if (e.has(Feature::Ballot) &&
      (element.isInteger(1) ||
       (kind == Kind::ADD && llvm::all_of(values, matchFlag))))
    return mapElements([&](Value value) {
      return reduceFlag(e, kind, matchFlag(value), element);
    });
  if (!canUseRedux(e, reduction, values.size()))
    return {};
  if (llvm::is_contained({Kind::AND, Kind::OR, Kind::XOR}, kind))
    return mapWords(e, values,
                    [&](Value word) { return redux(e, kind, word); });
  if (element.isF32() && isFloatMinOrMax(kind) && e.has(Feature::ReduxF32))
    return mapElements([&](Value value) { return redux(e, kind, value); });
  if (element.isInteger() && e.getElementWidth(element) <= 2 * kWordBits)
    return mapElements(
        [&](Value value) { return reduxInteger(e, kind, value); });
  return {};
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

static bool needsKeys(Emitter &e, const Reduction &reduction, Type element,
                      size_t count) {
  if (!isFloatMinOrMax(reduction.kind))
    return element.isIndex();
  if (element.isF32() && canUseRedux(e, reduction, count))
    return !e.has(Feature::ReduxF32);
  return !Combiner(reduction.kind, reduction.fastmath)
              .isExactOn(e.getTarget(), element);
}

Tuple lane::reduceValues(Emitter &e, const Reduction &reduction,
                         const Tuple &values, ArrayRef<LaneSet> users) {
  Type element = getElementTypeOrSelf(values.front());
  Combiner combiner(reduction.kind, reduction.fastmath);
  if (needsKeys(e, reduction, element, values.size())) {
    Keys keys(reduction.kind, element, !combiner.waives(FastMathFlags::nnan));
    Reduction onKeys = reduction;
    onKeys.kind = keys.getKind();
    Tuple results = reduceValues(
        e, onKeys,
        llvm::map_to_vector<2>(
            values, [&](Value value) { return keys.encode(e, value); }),
        users);
    // Results that share a register are decoded once.
    DenseMap<Value, Value> decoded;
    for (Value &result : results) {
      Value &known = decoded[result];
      result = known = known ? known : keys.decode(e, result);
    }
    return results;
  }

  SmallVector<LaneSet> needed(users);
  if (reduction.scratch || users.empty())
    needed.assign(values.size(), reduction.scratch ? laneBit(0) : ~LaneSet(0));
  Tuple results = reduceDirectly(e, reduction, values);
  if (results.empty() && reduction.scratch && values.size() == 1)
    if (Value total = reduceInOneSubgroup(e, *reduction.scratch, combiner,
                                          values.front()))
      return {total};
  if (results.empty())
    results = reduceByTree(e, reduction, values, needed);
  if (!reduction.scratch)
    return results;
  return combineSubgroups(e, *reduction.scratch, combiner, results, 0).total;
}

std::pair<Value, Value> lane::reduceWithIndex(Emitter &e,
                                              const Reduction &reduction,
                                              Value value, Value index) {
  Keys keys(reduction.kind, value.getType(),
            !bitEnumContainsAll(reduction.fastmath, FastMathFlags::nnan),
            /*nansTie=*/true);
  Reduction step = reduction;
  step.kind = keys.getKind();
  Value key = keys.encode(e, value),
        best = reduceValues(e, step, {key}).front();
  step.kind = Kind::MINSI;
  Value contender = e.select(e.compare(Predicate::eq, key, best), index,
                             getIdentity(e, step.kind, index.getType()));
  Value at = reduceValues(e, step, {contender}).front();
  return {keys.decode(e, best), at};
}

Value lane::reduceAndScatter(Emitter &e, Reduction reduction, Value vector) {
  reduction.isVector = reduction.scatters = true;
  Tuple elements = e.split(vector);
  SmallVector<LaneSet> users;
  for (size_t number = 0; number < elements.size(); ++number)
    users.push_back(lanesWhere(e.getWaveSize(), [&](unsigned lane) {
      return e.getCluster().getPosition(lane) % elements.size() == number;
    }));
  Tuple results = reduceValues(e, reduction, elements, users);
  Value result = results.front();
  for (auto [other, lanes] : llvm::zip_equal(results, users))
    if (other != results.front())
      result = e.select(e.isIn(lanes), other, result);
  return result;
}
