//===- ScanPlan.cpp - Schedules for scans ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan/ScanPlan.h"

#include "Plan/Memo.h"

#include <climits>

using namespace mlir::lane;
using namespace mlir::lane::plan;

LaneMap plan::mapRanks(unsigned waveSize, Cluster cluster, bool reverse,
                       llvm::function_ref<int(int)> source) {
  unsigned flip = reverse ? cluster.size - 1 : 0;
  return LaneMap::generate(waveSize, [&](unsigned lane) {
    int rank = source(int(cluster.getPosition(lane) ^ flip));
    return rank < 0 ? kFill : int(cluster.getLane(lane, rank ^ flip));
  });
}

static ScanPlan buildScan(unsigned waveSize, Cluster cluster, bool reverse,
                          int block) {
  ScanPlan steps;
  for (int span = 1; span < int(cluster.size); span *= 2) {
    bool inBlock = span < block;
    LaneMap sources = mapRanks(waveSize, cluster, reverse, [&](int rank) {
      if (inBlock)
        return rank % block >= span ? rank - span : -1;
      return rank & span ? (rank & -span) - 1 : -1;
    });
    steps.push_back(inBlock ? ScanStep{sources, unsigned(span), 0}
                            : ScanStep{sources, 1, unsigned(span - 1)});
  }
  return steps;
}

std::shared_ptr<const ScanPlan> plan::planScan(const Target &target,
                                               Cluster cluster, bool reverse) {
  static Memo<ScanPlan> plans;
  return plans.get(makeKey(target, cluster, uint8_t(reverse)), [&] {
    ScanPlan best;
    int bestCost = INT_MAX;
    for (int block = int(cluster.size); block >= 1; block /= 2) {
      ScanPlan steps = buildScan(target.getWaveSize(), cluster, reverse, block);
      int cost = 0;
      for (const ScanStep &step : steps) {
        // Both forms of a step count: with a zero fill, and with a select.
        LaneMap open = step.sources.with(step.sources.find(kFill), kDead);
        for (const LaneMap &map : {step.sources, open})
          cost += planMove(target, {map, cluster, FillKind::Zero, true})
                      ->cost.total();
      }
      if (cost < bestCost) {
        best = std::move(steps);
        bestCost = cost;
      }
    }
    return best;
  });
}
