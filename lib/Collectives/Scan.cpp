//===- Scan.cpp - Scans within a subgroup or workgroup --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Scan.h"

#include "Collectives/Keys.h"
#include "Collectives/Reduce.h"
#include "Plan/ScanPlan.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

namespace {
struct Scanned {
  Tuple values, total;
};

class Scanner {
public:
  Scanner(ScanOp op, Combiner combiner, Scratch &scratch)
      : combiner(combiner), head(op.getHead()), reverse(op.getReverse()),
        wantsTotal(op.getTotal()),
        scratch(op.getWorkgroup() ? &scratch : nullptr) {}

  Scanner(Combiner combiner, bool reverse)
      : combiner(combiner), reverse(reverse) {}

  Tuple scanFull(Emitter &e, Tuple values) const;

  /// An exclusive scan starts from `identity`; an inclusive one has none.
  Scanned run(Emitter &e, const Tuple &values, const Tuple &identity);

private:
  Scanned scanSubgroup(Emitter &e, const Tuple &values, bool withTotal) const;
  Scanned countFlags(Emitter &e, Value value) const;
  Scanned scanPartial(Emitter &e, const Tuple &values) const;
  Value findReach(Emitter &e) const;
  Tuple shift(Emitter &e, const Tuple &values, const Tuple &fill) const;

  Combiner combiner;
  /// Null once the heads travel with the values.
  Value head;
  bool reverse, wantsTotal = false;
  Scratch *scratch = nullptr;
};
} // namespace

/// The nearest of `lanes`, all of which come before this one in the scan.
static Value findNearest(Emitter &e, Value lanes, bool reverse) {
  return reverse ? e.lowestBit(lanes) : e.highestBit(lanes);
}

/// How many ranks back this lane's segment starts.
Value Scanner::findReach(Emitter &e) const {
  Cluster cluster = e.getCluster();
  Value isFirst =
      e.isIn(mapRanks(e.getWaveSize(), cluster, reverse, [](int rank) {
               return rank - 1;
             }).find(kFill));
  Value heads = e.make<AndIOp>(e.ballot(e.make<OrIOp>(head, isFirst)),
                               e.invert(e.maskBefore(!reverse)));
  Value start = findNearest(e, heads, reverse);
  Value lanes = reverse ? e.make<SubIOp>(start, e.laneId())
                        : e.make<SubIOp>(e.laneId(), start);
  return e.make<ShRUIOp>(lanes, llvm::Log2_32(cluster.stride));
}

Tuple Scanner::scanFull(Emitter &e, Tuple values) const {
  Cluster cluster = e.getCluster();
  Type type = values.front().getType();
  std::optional<Kind> kind = combiner.getKind();
  bool folds = combiner.foldsMoves(type),
       isInteger = getElementTypeOrSelf(type).isInteger();
  // DPP can feed an identity to the lanes with no source, which saves a select.
  bool canFill =
      kind && !head && e.has(Feature::Dpp) &&
      (isInteger || (kind == Kind::ADD && combiner.waives(FastMathFlags::nsz)));
  Value reach = head ? findReach(e) : Value();

  std::shared_ptr<const ScanPlan> plan =
      planScan(e.getTarget(), cluster, reverse);
  for (const ScanStep &step : *plan) {
    MoveRequest request = {step.sources, cluster, FillKind::Zero, folds};
    if (canFill &&
        (isInteger ||
         planMove(e.getTarget(), request)->steps.back().isFoldable())) {
      Tuple fills(values.size(), getIdentity(e, *kind, type));
      values = combiner.applyInOrder(e, reverse, e.move(values, request, fills),
                                     values);
      continue;
    }
    LaneSet unreached = step.sources.find(kFill);
    request.map = step.sources.with(unreached, kDead);
    Tuple combined =
        combiner.applyInOrder(e, reverse, e.move(values, request), values);
    Value takes = e.isIn(~unreached);
    if (reach) {
      Value rank =
          e.make<XOrIOp>(e.position(cluster), reverse ? cluster.size - 1 : 0);
      Value distance =
          e.make<AddIOp>(e.make<AndIOp>(rank, step.spread), step.distance);
      takes = e.make<AndIOp>(takes, e.compare(Predicate::uge, reach, distance));
    }
    values = e.select(takes, combined, values);
  }
  return values;
}

/// Each lane keeps the total of its block of lanes, which doubles at each step.
Scanned Scanner::scanPartial(Emitter &e, const Tuple &values) const {
  Scanned state = {values, values};
  unsigned combinedBits = 0;
  for (unsigned bit :
       getBitOrder(e.getTarget(), e.getCluster(), BitOrder::Ascending)) {
    PartialExchange other =
        exchangeWithPresent(e, state.total, bit, combinedBits);
    Value isLater = reverse ? e.invert(other.isUpper) : other.isUpper;
    Tuple extended =
        combiner.applyInOrder(e, reverse, other.values, state.values);
    state.values =
        e.select(e.make<AndIOp>(other.exists, isLater), extended, state.values);
    Tuple lhs = e.select(other.isUpper, other.values, state.total);
    Tuple rhs = e.select(other.isUpper, state.total, other.values);
    state.total =
        e.select(other.exists, combiner.apply(e, lhs, rhs), state.total);
    combinedBits |= bit;
  }
  return state;
}

Scanned Scanner::countFlags(Emitter &e, Value value) const {
  Value lanes = e.ballot(matchFlag(value));
  Value before = reverse
                     ? e.countBits(e.make<AndIOp>(lanes, e.maskBefore(true)))
                     : e.getPrinter().countBelow(e, lanes);
  return {{e.make<AddIOp>(e.resize(before, value.getType()), value)},
          {e.resize(e.countBits(lanes), value.getType())}};
}

Scanned Scanner::scanSubgroup(Emitter &e, const Tuple &values,
                              bool withTotal) const {
  if (combiner.getKind() == Kind::ADD && !head && e.has(Feature::Ballot) &&
      values.size() == 1 && matchFlag(values.front()))
    return countFlags(e, values.front());
  Tuple both = e.dispatch(
      [&](Emitter &full) {
        Tuple results = scanFull(full, values);
        int last = int(e.getCluster().size) - 1;
        if (withTotal)
          results.append(
              full.move(results, mapRanks(e.getWaveSize(), e.getCluster(),
                                          reverse, [&](int) { return last; })));
        return results;
      },
      [&](Emitter &some) {
        Scanned scanned = scanPartial(some, values);
        if (withTotal)
          scanned.values.append(scanned.total);
        return scanned.values;
      });
  return {Tuple(ArrayRef(both).take_front(values.size())),
          Tuple(ArrayRef(both).drop_front(values.size()))};
}

/// Each lane takes the values of the one before it, and the first lane `fill`.
Tuple Scanner::shift(Emitter &e, const Tuple &values, const Tuple &fill) const {
  return e.dispatch(
      [&](Emitter &full) {
        return full.move(values,
                         mapRanks(e.getWaveSize(), e.getCluster(), reverse,
                                  [](int rank) { return rank - 1; }),
                         fill);
      },
      [&](Emitter &some) {
        Value before =
            some.make<AndIOp>(some.getPresent(), some.maskBefore(reverse));
        Value exists = some.compare(Predicate::ne, before, 0);
        Value source = some.select(exists, findNearest(some, before, reverse),
                                   some.laneId());
        return some.select(
            exists, some.gather(values, source, e.getCluster().getBits()),
            fill);
      });
}

Scanned Scanner::run(Emitter &e, const Tuple &values, const Tuple &identity) {
  Combiner plain = combiner;
  Value ownHead = head;
  Tuple inputs = values;
  if (head && (scratch || e.getPresent() || !e.has(Feature::Ballot))) {
    inputs.push_back(std::exchange(head, Value()));
    combiner = combiner.withHeads(reverse);
  }
  // In a full subgroup the last lane has the total already.
  bool lastLaneWrites = scratch && !e.getPresent();
  Scanned scanned =
      scanSubgroup(e, inputs, !lastLaneWrites && (wantsTotal || scratch));
  Tuple first = identity;
  if (scratch) {
    AcrossSubgroups across = combineSubgroups(
        e, *scratch, combiner, lastLaneWrites ? scanned.values : scanned.total,
        lastLaneWrites && !reverse ? e.getWaveSize() - 1 : 0, reverse);
    Tuple extended =
        combiner.applyInOrder(e, reverse, across.carry, scanned.values);
    scanned = {e.select(across.hasCarry, extended, scanned.values),
               across.total};
    across.carry.truncate(identity.size());
    first = e.select(across.hasCarry, across.carry, identity);
  }
  scanned.values.truncate(values.size());
  scanned.total.truncate(wantsTotal ? values.size() : 0);
  if (identity.empty())
    return scanned;

  std::optional<Kind> kind = plain.getKind();
  bool isInteger = getElementTypeOrSelf(values.front()).isInteger();
  if (isInteger && (kind == Kind::ADD || kind == Kind::XOR)) {
    for (auto [result, own] : llvm::zip_equal(scanned.values, values))
      result = kind == Kind::ADD ? e.make<SubIOp>(result, own)
                                 : e.make<XOrIOp>(result, own);
    return scanned;
  }
  scanned.values = shift(e, scanned.values, first);
  if (ownHead)
    scanned.values = e.select(ownHead, identity, scanned.values);
  return scanned;
}

/// Whether the identity changes some value: +0.0 does -0.0, an infinity NaN.
static bool identityCounts(const Combiner &combiner, Kind kind, Type element) {
  if (kind == Kind::ADD && isa<FloatType>(element))
    return !combiner.waives(FastMathFlags::nsz);
  return skipsNaN(kind) && !combiner.waives(FastMathFlags::nnan);
}

static Scanned scanByKind(Emitter &e, ScanOp op, Kind kind, Scratch &scratch) {
  Value value = op.getValues().front();
  Type element = getElementTypeOrSelf(value);
  Combiner combiner(kind, op.getFastmath());
  bool foldsIdentity =
      op.getExclusive() && identityCounts(combiner, kind, element);
  Tuple parts = formParts(e, value), identity;
  if (op.getExclusive())
    identity.assign(parts.size(),
                    getIdentity(e, kind, parts.front().getType()));

  std::optional<Keys> keys;
  if (element.isIndex() || !combiner.isExactOn(e.getTarget(), element)) {
    keys.emplace(kind, element, !combiner.waives(FastMathFlags::nnan));
    combiner = Combiner(keys->getKind());
    for (Value &part : llvm::concat<Value>(parts, identity))
      part = keys->encode(e, part);
  }
  Scanned scanned = Scanner(op, combiner, scratch).run(e, parts, identity);
  for (Value &part : foldsIdentity ? MutableArrayRef(scanned.values)
                                   : MutableArrayRef<Value>())
    part = e.mapElements(
        part, [&, start = e.split(identity.front()).front()](Value one) {
          return combiner.apply(e, {start}, {one}).front();
        });
  for (Tuple *results : {&scanned.values, &scanned.total}) {
    for (Value &part : *results)
      part = keys ? keys->decode(e, part) : part;
    if (!results->empty())
      *results = joinParts(e, *results, value);
  }
  return scanned;
}

Tuple lane::scanTuple(Emitter &e, const Combiner &combiner, const Tuple &values,
                      bool reverse) {
  return Scanner(combiner, reverse).scanFull(e, values);
}

Tuple lane::expandScan(Emitter &e, ScanOp op, Scratch &scratch) {
  std::optional<Kind> kind = op.getKind();
  Scanned scanned =
      kind ? scanByKind(e, op, *kind, scratch)
           : Scanner(op, Combiner(op.getCombiner().front()), scratch)
                 .run(e, op.getValues(), op.getIdentity());
  scanned.values.append(scanned.total);
  return scanned.values;
}
