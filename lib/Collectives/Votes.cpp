//===- Votes.cpp - Ballots and matches ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Votes.h"

#include "Collectives/Reduce.h"
#include "Support/Words.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::arith;
using Predicate = ValueBuilder::Predicate;

/// The bit of `lane` where `condition` holds, and otherwise none.
static Value bitIf(Emitter &e, Value condition, Value lane) {
  return e.select(condition, e.maskAround(lane, 0), e.mask(0));
}

Value lane::expandBallot(Emitter &e, Value predicate) {
  if (e.has(Feature::Ballot))
    return e.ballot(predicate);
  return reduceValues(e, {Kind::OR}, {bitIf(e, predicate, e.laneId())}).front();
}

static Value matchByInstruction(Emitter &e, const Tuple &words, Value lanes) {
  for (size_t first = 0; first < words.size(); first += 2) {
    Value part = words[first];
    if (first + 1 < words.size())
      part =
          unpackWords(e, ArrayRef(words).slice(first), e.zero(e.getI64Type()))
              .front();
    e.note("match.any.sync", 1, 1 + plan::kShflRoundTrip,
           e.getCluster().size - 1);
    lanes =
        e.make<AndIOp>(lanes, e.getPrinter().match(e, part, e.getMembers()));
  }
  return lanes;
}

static Value matchBitByBit(Emitter &e, const Tuple &words, unsigned bits,
                           Value lanes) {
  for (unsigned bit = 0; bit < bits; ++bit) {
    Value own =
        e.make<AndIOp>(words[bit / kWordBits], int64_t(1) << bit % kWordBits);
    Value isSet = e.compare(Predicate::ne, own, 0), set = e.ballot(isSet);
    lanes = e.make<AndIOp>(lanes, e.select(isSet, set, e.invert(set)));
  }
  return lanes;
}

static Value matchLaneByLane(Emitter &e, const Tuple &words) {
  Cluster cluster = e.getCluster();
  Value lanes = e.maskAround(e.laneId(), 0);
  for (unsigned mask = cluster.stride; mask < cluster.getSpan();
       mask += cluster.stride) {
    Tuple others = e.move(words, plan::LaneMap::getXor(e.getWaveSize(), mask));
    Value equal = e.boolean(true);
    for (auto [own, other] : llvm::zip_equal(words, others))
      equal = e.make<AndIOp>(e.compare(Predicate::eq, own, other), equal);
    lanes =
        e.make<OrIOp>(lanes, bitIf(e, equal, e.make<XOrIOp>(e.laneId(), mask)));
  }
  return lanes;
}

Value lane::expandMatch(Emitter &e, Value value) {
  Tuple words = packWords(e, value);
  Value lanes = e.getPresent() ? e.getPresent() : e.getClusterMask();
  if (e.has(Feature::Match))
    return matchByInstruction(e, words, lanes);
  unsigned bits = countValueBits(e, value.getType());
  bool fewLanes = !e.getPresent() && e.getCluster().size * words.size() < bits;
  if (e.has(Feature::Ballot) && !fewLanes)
    return matchBitByBit(e, words, bits, lanes);
  return matchLaneByLane(e, words);
}
